//! Checks signatures under a busy key with precomputed tables of multiples, which replace 253 point doublings.
//!
//! The verdict is always that of `verify_strict`, and the tests compare the two. All the arithmetic comes from
//! curve25519-dalek. Nothing here is secret, so nothing needs to take constant time.

use std::hint::black_box;
use std::iter::successors;

use curve25519_dalek::constants::{ED25519_BASEPOINT_POINT, EIGHT_TORSION};
use curve25519_dalek::traits::Identity;
use curve25519_dalek::{EdwardsPoint, Scalar};
use ed25519_dalek::{Signature, VerifyingKey};
use sha2::{Digest, Sha512};

/// The precomputed values that the tables of all keys share.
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
    /// Builds the table for a key. Returns `None` for a key of small order, under which no signature is valid.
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
        // `compress` writes only canonical encodings. An R that equals its output is therefore a valid point, and has
        // small order only if it is one of the eight listed encodings.
        sum.compress().as_bytes() == r && !curve.small_order.contains(r)
    }
}

/// The multiples of one point, which take 2 MiB. Row `i` holds the point times `1024^i` times each of 1 to 512.
struct Multiples(Vec<PaddedPoint>);

/// A point with a byte on each side. Reading those two bytes loads the point into the processor's cache, which is the
/// only way to prefetch in WebAssembly.
#[repr(C)]
struct PaddedPoint(u8, EdwardsPoint, u8);

impl Multiples {
    const DIGIT_BITS: usize = 10;
    /// The number of digits in a scalar. A scalar is below 2^253, so the last digit never produces a carry.
    const DIGITS: usize = 254_usize.div_ceil(Self::DIGIT_BITS);
    const RADIX: usize = 1 << Self::DIGIT_BITS;
    const ROW: usize = Self::RADIX / 2;

    fn of(mut unit: EdwardsPoint) -> Self {
        let mut entries = Vec::with_capacity(Self::DIGITS * Self::ROW);
        for _ in 0..Self::DIGITS {
            let row = successors(Some(unit), |point| Some(point + unit)).take(Self::ROW);
            entries.extend(row.map(|point| PaddedPoint(0, point, 0)));
            unit = entries.last().map_or(unit, |PaddedPoint(_, last, _)| last + last);
        }
        Self(entries)
    }

    /// Returns `sum` plus the point times `scalar`. The scalar is split into signed digits from -511 to 512.
    fn add_product(&self, mut sum: EdwardsPoint, scalar: &Scalar) -> EdwardsPoint {
        let byte = |index| scalar.as_bytes().get(index).map_or(0, |byte| usize::from(*byte));
        let mut terms = Vec::with_capacity(Self::DIGITS);
        let mut carry = false;
        for (bit, row) in (0..).step_by(Self::DIGIT_BITS).zip(self.0.chunks_exact(Self::ROW)) {
            // A digit starts at an even bit, so its ten bits lie within two bytes.
            let window = byte(bit / 8) + 256 * byte(bit / 8 + 1);
            let digit = (window >> (bit % 8)) % Self::RADIX + usize::from(carry);
            carry = digit > Self::ROW;
            let magnitude = if carry { Self::RADIX - digit } else { digit };
            terms.extend(
                magnitude
                    .checked_sub(1)
                    .and_then(|index| row.get(index))
                    .map(|entry| (carry, entry)),
            );
        }
        // Fetching every term before adding any lets their cache misses overlap.
        black_box(terms.iter().map(|(_, PaddedPoint(first, _, last))| *first.max(last)).max());
        for (is_negative, PaddedPoint(_, point, _)) in terms {
            if is_negative { sum -= point } else { sum += point }
        }
        sum
    }
}

#[cfg(test)]
#[path = "table_tests.rs"]
mod tests;
