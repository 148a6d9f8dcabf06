use serde_json::Value;

#[test]
fn the_demo_tells_its_story_and_leaves_nothing_behind() {
    let folder = tempfile::tempdir().unwrap();
    let mut demo = std::process::Command::new(env!("CARGO_BIN_EXE_celln-authz"));
    let output = demo
        .args(["demo", "--format", "json"])
        .env("TMPDIR", folder.path())
        .env("XDG_CACHE_HOME", celln_authz_testing::repository("target/tmp"))
        .output()
        .unwrap();
    assert!(output.status.success() && output.stderr.is_empty(), "{output:?}");
    let mut lines: Vec<Value> = String::from_utf8(output.stdout)
        .unwrap()
        .lines()
        .map(|line| line.parse().unwrap())
        .collect();
    let digest = celln_authz_rig::COMPONENT.sha256();
    assert_eq!(
        lines.pop().unwrap(),
        serde_json::json!({"components": {"resolver": digest, "admission": digest, "gateway": digest}})
    );
    assert_eq!(
        Vec::from_iter(lines.iter().map(|line| &line["status"])),
        [200, 200, 204, 202, 200, 200, 422, 200, 429, 200, 429, 403, 200, 200, 204]
    );
    assert_eq!(folder.path().read_dir().unwrap().count(), 0);
}
