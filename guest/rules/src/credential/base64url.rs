//! Encodes and decodes base64url, which is used for a credential's segments and for a public key.

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use bumpalo::Bump;

/// Decodes `text`. Padding, white space and non-zero spare bits are refused, so that any bytes have exactly one
/// spelling.
pub fn decode<'a>(text: &[u8], arena: &'a Bump) -> Option<&'a [u8]> {
    let bytes = arena.alloc_slice_fill_copy(base64::decoded_len_estimate(text.len()), 0);
    let length = URL_SAFE_NO_PAD.decode_slice(text, bytes).ok()?;
    bytes.get(..length)
}

pub fn encode(text: &str) -> String {
    URL_SAFE_NO_PAD.encode(text)
}
