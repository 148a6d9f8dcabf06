//! Checks that whatever the strict parser accepts is read the same way by another parser, and is written the same way
//! by another RFC 8785 crate.
#![no_main]

use celln_authz_rules::canonicalize;
use serde_json::Value;

libfuzzer_sys::fuzz_target!(|json: &[u8]| {
    let Ok(canonical) = canonicalize(json) else { return };
    let value: Value = serde_json::from_slice(json).unwrap();
    assert_eq!(canonical.text, serde_json_canonicalizer::to_string(&value).unwrap());
    assert_eq!(canonicalize(canonical.text.as_bytes()), Ok(canonical));
});
