//! Computes hashes and writes them as the contract does, as the algorithm's name, a colon and lower-case hex.

use sha2::{Digest, Sha256};

pub fn sha256(text: &str) -> String {
    sha256_of_parts([text])
}

pub fn sha256_of_parts<'a>(parts: impl IntoIterator<Item = &'a str>) -> String {
    let mut hasher = Sha256::new();
    parts.into_iter().for_each(|part| hasher.update(part));
    spell("sha256:", &hasher.finalize())
}

pub fn blake3(text: &str) -> String {
    spell("blake3:", blake3::hash(text.as_bytes()).as_bytes())
}

fn spell(prefix: &str, hash: &[u8]) -> String {
    let digit = |nibble: u8| char::from(nibble + if nibble < 10 { b'0' } else { b'a' - 10 });
    let mut text = String::with_capacity(prefix.len() + 2 * hash.len());
    text.push_str(prefix);
    for byte in hash {
        text.push(digit(byte >> 4));
        text.push(digit(byte & 15));
    }
    text
}
