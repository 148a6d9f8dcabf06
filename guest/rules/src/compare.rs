//! Compares bytes for equality: in constant time for credentials, and quickly for names.
//!
//! [`same_bytes`] is constant-time. The verifier uses it to compare a caller's credential with a cached one. A
//! credential is a bearer secret, so a comparison that stopped at the first difference would let a caller find a cached
//! credential byte by byte from the time that each call takes. Never replace it with `==`.
//!
//! Both functions are also faster than `==`. WebAssembly has no `memcmp` instruction, and the routine behind `==`
//! compares one byte at a time.

/// Compares two names or digests. This function is not constant-time, so it must not be used for secrets.
#[inline]
pub fn same_text(left: &str, right: &str) -> bool {
    let (left, right) = (left.as_bytes(), right.as_bytes());
    left.len() == right.len()
        && match left.len() {
            0..4 => {
                left.first() == right.first()
                    && left.get(1) == right.get(1)
                    && left.last() == right.last()
            }
            4..8 => same_ends::<4>(left, right),
            8..=16 => same_ends::<8>(left, right),
            _ => same_bytes(left, right),
        }
}

/// Compares two byte strings in constant time. The comparison does not stop at the first difference, so its duration
/// does not reveal where the strings differ. Their lengths are not hidden.
pub fn same_bytes(left: &[u8], right: &[u8]) -> bool {
    let (left_words, left_rest) = left.as_chunks();
    let (right_words, right_rest) = right.as_chunks();
    let difference = |(left, right): (&[u8; 8], &[u8; 8])| {
        u64::from_le_bytes(*left) ^ u64::from_le_bytes(*right)
    };
    let differences =
        left_words.iter().zip(right_words).fold(0, |all, words| all | difference(words));
    let rest = left_rest.iter().zip(right_rest).fold(0, |all, (left, right)| all | (left ^ right));
    left.len() == right.len() && differences | u64::from(rest) == 0
}

/// Compares the first `N` and the last `N` bytes, which together cover any string of `N` to `2 * N` bytes.
#[inline]
fn same_ends<const N: usize>(left: &[u8], right: &[u8]) -> bool {
    left.first_chunk::<N>() == right.first_chunk() && left.last_chunk::<N>() == right.last_chunk()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_difference_is_found_at_every_position_of_every_length() {
        for length in 0..80 {
            let text = "a".repeat(length);
            assert!(
                same_text(&text, &text.clone()) && same_bytes(text.as_bytes(), text.as_bytes())
            );
            let changed =
                (0..length).map(|at| format!("{}b{}", "a".repeat(at), "a".repeat(length - at - 1)));
            for other in changed.chain([format!("{text}a"), format!("{text}aaaaaaaa")]) {
                assert!(
                    !same_text(&text, &other) && !same_bytes(text.as_bytes(), other.as_bytes()),
                    "{other}"
                );
            }
        }
    }
}
