//! What the strict parser accepts, another parser reads alike and another RFC 8785 crate writes alike.
#![no_main]

use celln_authz_rules::canonicalize;
use serde_json::Value;

libfuzzer_sys::fuzz_target!(|json: &[u8]| {
    let Ok(canonical) = canonicalize(json) else { return };
    let value: Value = serde_json::from_slice(json).unwrap();
    assert_eq!(canonical.text, serde_json_canonicalizer::to_string(&value).unwrap());
    assert_eq!(canonicalize(canonical.text.as_bytes()), Ok(canonical));
});
