use std::fs;

use celln_authz::sha256;
use serde_json::json;

use crate::*;

#[test]
fn the_exported_bytes_are_the_ones_described_and_can_be_run() {
    let workdir = Workdir::new();
    let info = workdir.run("component info --format json").exits(0).json();
    workdir.run("component export c.wasm").exits(0);
    let mut bytes = fs::read(workdir.path("c.wasm")).unwrap();
    assert_eq!(
        json!([info["sha256"], info["bytes"], info["imports"]]),
        json!([sha256(&bytes), bytes.len(), []])
    );

    // An empty custom section changes the digest and nothing else.
    bytes.extend(b"\0\x02\x01x");
    workdir.write("c.wasm", &bytes);
    let built_in = info["sha256"].as_str().unwrap();
    let other = sha256(&bytes);
    let rollout = format!(
        "policies --component c.wasm --component-sha256 {built_in} --component-sha256 {other}"
    );
    assert_eq!(workdir.triage(&rollout).exits(0).json()["component"], other);
    workdir
        .triage(&format!("policies --component c.wasm --component-sha256 {built_in}"))
        .fails_with(&[built_in, &other]);
    workdir
        .run(&format!("keygen --kid k --out k.pem --component-sha256 {other}"))
        .fails_with(&[built_in]);
    workdir
        .run("component info --component policies/platform/tiers.yaml")
        .fails_with(&["cannot load the component"]);
}
