//! Tests the tables by comparing their verdicts with those of `verify_strict`.
#![allow(clippy::indexing_slicing, clippy::unwrap_used, reason = "tests")]

use super::*;

const BASE: EdwardsPoint = ED25519_BASEPOINT_POINT;

fn seeded(label: &str, index: usize) -> Scalar {
    Scalar::from_bytes_mod_order_wide(&Sha512::digest(format!("{label} {index}")).into())
}

/// Returns scalars that have each boundary digit in each position (alone, after a carry and among other digits), and
/// the scalars at both ends of the range.
fn boundary_scalars() -> Vec<Scalar> {
    let mut scalars = vec![Scalar::ZERO, Scalar::ONE, -Scalar::ONE, -Scalar::from(2_u8)];
    let radix = Multiples::RADIX as u64;
    let half = Multiples::ROW as u64;
    for position in 0..Multiples::DIGITS {
        for filler in [0, half - 1, half, half + 1, radix - 1] {
            for digit in [0, 1, half - 1, half, half + 1, radix - 1] {
                // The last digit is kept small, because a larger scalar would be reduced modulo the group order.
                let at = |index| if index == position { digit } else { filler } % if index + 1 == Multiples::DIGITS { 4 } else { radix };
                let digits = (0..Multiples::DIGITS).rev().map(at);
                scalars.push(digits.fold(Scalar::ZERO, |sum, digit| {
                    sum * Scalar::from(radix) + Scalar::from(digit)
                }));
            }
        }
    }
    scalars
}

/// A checker that compares the table's verdicts with those of `verify_strict`, and counts them.
struct Oracle {
    curve: Curve,
    accepted: usize,
    refused: usize,
}

struct Signer {
    secret: Scalar,
    key: VerifyingKey,
    table: KeyTable,
}

impl Signer {
    fn new(secret: Scalar, torsion: usize) -> Self {
        let key = VerifyingKey::from(BASE * secret + EIGHT_TORSION[torsion]);
        Self { secret, key, table: KeyTable::new(&key).unwrap() }
    }

    /// Signs a message with a chosen R. `r` may be any encoding, and `nonce` is the logarithm of its prime-order part.
    fn sign(&self, r: [u8; 32], nonce: Scalar, message: &[u8]) -> [u8; 64] {
        let hash =
            Sha512::new().chain_update(r).chain_update(self.key).chain_update(message).finalize();
        let s = nonce + Scalar::from_bytes_mod_order_wide(&hash.into()) * self.secret;
        [r, s.to_bytes()].concat().try_into().unwrap()
    }
}

impl Oracle {
    fn new() -> Self {
        Self { curve: Curve::default(), accepted: 0, refused: 0 }
    }

    fn compare(&mut self, signer: &Signer, message: &[u8], signature: [u8; 64]) {
        let signature = Signature::from_bytes(&signature);
        let expected = signer.key.verify_strict(message, &signature).is_ok();
        assert_eq!(
            signer.table.verifies(&self.curve, message, &signature),
            expected,
            "{signature:?}"
        );
        *if expected { &mut self.accepted } else { &mut self.refused } += 1;
    }
}

#[test]
fn products_agree_with_daleks_at_every_digit_boundary() {
    let point = BASE * seeded("point", 0) + EIGHT_TORSION[1];
    let multiples = Multiples::of(point);
    for scalar in boundary_scalars() {
        assert_eq!(multiples.add_product(BASE, &scalar), BASE + point * scalar, "{scalar:?}");
    }
}

#[test]
fn valid_and_corrupted_signatures() {
    let mut oracle = Oracle::new();
    let signer = Signer::new(seeded("key", 0), 0);
    for bit in 0..512 {
        let nonce = seeded("nonce", bit);
        let message = vec![bit as u8; bit];
        let mut signature = signer.sign((BASE * nonce).compress().0, nonce, &message);
        oracle.compare(&signer, &message, signature);
        oracle.compare(&signer, b"another message", signature);
        signature[bit / 8] ^= 1 << (bit % 8);
        oracle.compare(&signer, &message, signature);
    }
    assert_eq!((oracle.accepted, oracle.refused), (512, 1024));
}

#[test]
fn s_at_digit_boundaries_and_past_the_group_order() {
    let mut oracle = Oracle::new();
    let signer = Signer::new(seeded("key", 1), 0);
    let nonce = seeded("nonce", 0);
    let valid = signer.sign((BASE * nonce).compress().0, nonce, b"message");
    let with_s = |s: [u8; 32]| [&valid[..32], &s].concat().try_into().unwrap();
    for scalar in boundary_scalars() {
        oracle.compare(&signer, b"message", with_s(scalar.to_bytes()));
    }
    // Adding the group order to S leaves the equation true. The order is also added to 0, 1 and -1.
    for mut s in [
        valid[32..].try_into().unwrap(),
        [0; 32],
        Scalar::ONE.to_bytes(),
        (-Scalar::ONE).to_bytes(),
    ] {
        for _ in 0..14 {
            let mut carry = 1;
            for (byte, order) in s.iter_mut().zip((-Scalar::ONE).to_bytes()) {
                let sum = u16::from(*byte) + u16::from(order) + carry;
                (*byte, carry) = (sum as u8, sum >> 8);
            }
            oracle.compare(&signer, b"message", with_s(s));
        }
    }
    assert_eq!(oracle.accepted, 0);
}

/// With torsion in the key or in R, the equation holds for one message in eight or fewer.
#[test]
fn mixed_order_keys_and_r() {
    let mut oracle = Oracle::new();
    for key_torsion in 0..8 {
        let signer = Signer::new(seeded("key", key_torsion), key_torsion);
        for index in 0..128 {
            let nonce = seeded("nonce", index);
            let r = (BASE * nonce + EIGHT_TORSION[index % 8]).compress().0;
            oracle.compare(&signer, b"message", signer.sign(r, nonce, b"message"));
        }
    }
    assert!(oracle.accepted > 64 && oracle.refused > 512);
}

/// Returns the encodings whose y is near or above the field's order, with each sign of x, and the identity with its
/// sign bit set. A y from the order up also has a smaller, canonical encoding.
fn non_canonical_encodings() -> Vec<[u8; 32]> {
    let mut encodings = Vec::new();
    for (low, high) in (0xec..=0xff).flat_map(|low| [(low, 0x7f), (low, 0xff)]) {
        let mut bytes = [0xff; 32];
        (bytes[0], bytes[31]) = (low, high);
        encodings.push(bytes);
    }
    let mut identity_with_sign = EdwardsPoint::identity().compress().0;
    identity_with_sign[31] = 0x80;
    encodings.push(identity_with_sign);
    encodings
}

#[test]
fn small_order_and_non_canonical_r() {
    let mut oracle = Oracle::new();
    // Under the second key, each small-order R satisfies the equation for some of these messages.
    for signer in [0, 1].map(|torsion| Signer::new(seeded("key", 2), torsion)) {
        for r in EIGHT_TORSION
            .map(|point| point.compress().0)
            .into_iter()
            .chain(non_canonical_encodings())
        {
            (0..32).for_each(|message| {
                oracle.compare(&signer, &[message], signer.sign(r, Scalar::ZERO, &[message]))
            });
        }
    }
    assert_eq!(oracle.accepted, 0);
}

#[test]
fn small_order_and_non_canonical_keys() {
    let mut oracle = Oracle::new();
    let mut tables = 0;
    for bytes in
        EIGHT_TORSION.map(|point| point.compress().0).into_iter().chain(non_canonical_encodings())
    {
        let Ok(key) = VerifyingKey::from_bytes(&bytes) else { continue };
        let table = KeyTable::new(&key);
        assert_eq!(table.is_none(), key.to_edwards().is_small_order());
        let Some(table) = table else { continue };
        // Nobody knows the secret of such a key. The table must still hash the key's bytes as they were given.
        assert_eq!(table.key, bytes);
        let signer = Signer { secret: Scalar::ZERO, key, table };
        oracle.compare(
            &signer,
            b"message",
            signer.sign(BASE.compress().0, Scalar::ONE, b"message"),
        );
        tables += 1;
    }
    assert!(tables > 0);
}
