//! Equality of bytes. WebAssembly has no `memcmp`, and the one behind `==` goes a byte at a time.

/// For names and digests.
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

/// It takes as long wherever two documents differ.
pub fn same_bytes(left: &[u8], right: &[u8]) -> bool {
    let ((left_words, left_rest), (right_words, right_rest)) =
        (left.as_chunks(), right.as_chunks());
    let difference = |(left, right): (&[u8; 8], &[u8; 8])| {
        u64::from_le_bytes(*left) ^ u64::from_le_bytes(*right)
    };
    let differences =
        left_words.iter().zip(right_words).fold(0, |all, words| all | difference(words));
    let rest = left_rest.iter().zip(right_rest).fold(0, |all, (left, right)| all | (left ^ right));
    left.len() == right.len() && differences | u64::from(rest) == 0
}

/// For up to twice `N` bytes, the two ends cover everything.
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
