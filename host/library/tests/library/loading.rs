//! Tests which bytes can be loaded as the component.

use celln_authz::{Component, LoadError, sha256};

use crate::*;

#[test]
fn the_component_imports_nothing_and_reports_its_own_digest() {
    assert_eq!(COMPONENT.imports(), Vec::<String>::new());
    assert!(COMPONENT.exports().contains(&"celln:authz/rules@0.1.0#verify".into()));
    assert_eq!(
        COMPONENT.sha256(),
        sha256(std::fs::read(repository("host/library/component.wasm")).unwrap())
    );
}

#[test]
fn only_a_pinned_digest_loads() {
    let other = sha256("other");
    assert!(builder().pin(&other).pin(COMPONENT.sha256()).build().is_ok());
    assert!(matches!(builder().pin(&other).build(), Err(LoadError::NotPinned { .. })));
    assert!(matches!(
        builder().pin(COMPONENT.sha256()).pin("").build(),
        Err(LoadError::MalformedPin(_))
    ));
}

#[test]
fn other_bytes_fail_at_load() {
    let load =
        |text| Component::builder().bytes(wat::parse_str(text).unwrap()).build().unwrap_err();
    assert!(
        matches!(load(r#"(component (import "clock" (func)))"#), LoadError::Imports(names) if names == ["clock"])
    );
    assert!(matches!(load("(component)"), LoadError::Invalid(_)));
    assert!(matches!(load("(module)"), LoadError::Invalid(_)));
}
