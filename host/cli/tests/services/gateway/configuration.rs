use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;

use celln_authz_testing::{outside, repository};

use super::*;

fn failure_with(deployment: &mut Deployment, key: &str, value: Value) -> String {
    let original = deployment.config.clone();
    deployment.config[key] = value;
    let message = failure(deployment.command("serve gateway"));
    deployment.config = original;
    message
}

#[tokio::test(flavor = "multi_thread")]
async fn an_error_names_its_key() {
    let (_provider, mut deployment) = set_up(Store::Sqlite).await;
    deployment.write("readable", "token-marker");
    fs::set_permissions(deployment.path("readable"), Permissions::from_mode(0o640)).unwrap();
    for (key, value) in [
        ("clusterID", json!("c")),
        ("clusterId", json!(null)),
        ("clusterId", json!(7)),
        ("issuer", json!("someone")),
        ("listen", json!(":0")),
        ("listen", json!("nonsense")),
        ("tlsCertificateFile", json!("cert.pem")),
        ("verificationKeysFile", json!("token")),
        ("verificationKeysFile", json!(repository("fixtures/signing/test-jwks.json"))),
        ("registrationTokenFile", json!("absent")),
        ("registrationTokenFile", json!("readable")),
        ("stateDir", json!(null)),
        ("stateDir", json!("token")),
        ("databaseUrlFile", json!("token")),
        ("objectsDir", json!("absent")),
        ("kubeconfig", json!("token")),
        ("componentSha256", json!([celln_authz::sha256("another")])),
        ("componentSha256", json!([])),
        ("privateOrigins", json!(["https://llm.example.com/"])),
        ("privateOrigins", json!("https://llm.example.com")),
        ("providerCaFile", json!("token")),
        ("maxConcurrentCalls", json!(0)),
    ] {
        let message = failure_with(&mut deployment, key, value);
        assert!(
            message.contains(&format!("`{key}`")) && !message.contains("-marker"),
            "{key}: {message}"
        );
    }
    assert!(!deployment.path("state").exists());
    assert_eq!(deployment.command("ledger show").output().unwrap().status.code(), Some(2));
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs outside data"]
async fn upstreams_test_keys_are_refused() {
    let (_provider, mut deployment) = set_up(Store::Sqlite).await;
    let keys = celln_authz_testing::read_json(outside(
        "upstream/celln-authorisation/v1/signing/test-jwks.json",
    ));
    for key in celln_authz_testing::items(&keys["keys"]) {
        deployment.write(
            "renamed.json",
            json!({"keys": [key]}).to_string().replace("test-key", "production"),
        );
        assert!(
            failure_with(&mut deployment, "verificationKeysFile", json!("renamed.json"))
                .contains("published test key")
        );
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn it_serves_tls_from_a_yaml_file_with_its_component_pinned() {
    let (_provider, mut deployment) = set_up(Store::Sqlite).await;
    let digest = celln_authz::sha256(fs::read(repository("host/library/component.wasm")).unwrap());
    for (key, value) in [
        ("tlsCertificateFile", "cert.pem"),
        ("tlsKeyFile", "key.pem"),
        ("issuer", "sympozium-control-plane"),
        ("componentSha256", &digest),
    ] {
        deployment.config[key] = value.into();
    }
    let command = deployment.command("serve gateway");
    let yaml: String = deployment
        .config
        .as_object()
        .unwrap()
        .iter()
        .map(|(key, value)| format!("{key}: {value} # a comment\r\n"))
        .collect();
    deployment.write("gateway.json", format!("\u{feff}---\r\n{yaml}"));
    let gateway = Service::start(command);
    let grant = deployment.grant("run");
    assert!(gateway.url.starts_with("https://127.0.0.1:"));
    gateway.register(&grant).await.is("204");
    gateway.invoke(&grant, "1", chat("")).await.is("200");
}
