//! Checks signatures under a busy key with tables of multiples, in place of 253 doublings.
//!
//! The verdict is `verify_strict`'s, which the tests hold it to. All arithmetic is
//! curve25519-dalek's, and nothing here is secret, so nothing needs to take constant time.

use std::iter::successors;

use curve25519_dalek::constants::{ED25519_BASEPOINT_POINT, EIGHT_TORSION};
use curve25519_dalek::traits::Identity;
use curve25519_dalek::{EdwardsPoint, Scalar};
use ed25519_dalek::{Signature, VerifyingKey};
use sha2::{Digest, Sha512};

/// What every key's table is used with.
pub struct Curve {
    base: Multiples,
    small_order: [[u8; 32]; 8],
}

impl Default for Curve {
    fn default() -> Self {
        let small_order = EIGHT_TORSION.map(|point| point.compress().to_bytes());
        Self { base: Multiples::of(ED25519_BASEPOINT_POINT), small_order }
    }
}

pub struct KeyTable {
    key: [u8; 32],
    negated: Multiples,
}

impl KeyTable {
    /// None for a key of small order, under which nothing verifies.
    pub fn new(key: &VerifyingKey) -> Option<Self> {
        (!key.is_weak())
            .then(|| Self { key: key.to_bytes(), negated: Multiples::of(-key.to_edwards()) })
    }

    pub fn verifies(&self, curve: &Curve, message: &[u8], signature: &Signature) -> bool {
        let r = signature.r_bytes();
        let Some(s) = Scalar::from_canonical_bytes(*signature.s_bytes()).into_option() else {
            return false;
        };
        let hash =
            Sha512::new().chain_update(r).chain_update(self.key).chain_update(message).finalize();
        let k = Scalar::from_bytes_mod_order_wide(&hash.into());
        let sum =
            self.negated.add_product(curve.base.add_product(EdwardsPoint::identity(), &s), &k);
        // `compress` writes only canonical encodings. So an R that equals it is a point, and is of
        // small order only if it is one of the eight.
        sum.compress().as_bytes() == r && !curve.small_order.contains(r)
    }
}

/// Row i holds 1 to 128 times 256^i times the point: 640 KiB.
struct Multiples(Vec<EdwardsPoint>);

impl Multiples {
    const ROW: usize = 128;

    fn of(mut unit: EdwardsPoint) -> Self {
        let mut points = Vec::with_capacity(32 * Self::ROW);
        for _ in 0..32 {
            points.extend(successors(Some(unit), |point| Some(point + unit)).take(Self::ROW));
            unit = points.last().map_or(unit, |last| last + last);
        }
        Self(points)
    }

    /// Takes the scalar as 32 digits from -127 to 128. A scalar is below 2^253, so the last digit
    /// carries nothing out.
    fn add_product(&self, mut sum: EdwardsPoint, scalar: &Scalar) -> EdwardsPoint {
        let mut carry = 0;
        for (byte, row) in scalar.as_bytes().iter().zip(self.0.chunks_exact(Self::ROW)) {
            let digit = usize::from(*byte) + carry;
            carry = usize::from(digit > Self::ROW);
            let magnitude = if carry == 1 { 256 - digit } else { digit };
            match magnitude.checked_sub(1).and_then(|index| row.get(index)) {
                Some(point) if carry == 1 => sum -= point,
                Some(point) => sum += point,
                None => {}
            }
        }
        sum
    }
}

#[cfg(test)]
#[path = "table_tests.rs"]
mod tests;
