//! Takes what Sympozium 0.12 installs from a real API server through the resolver, the front, a back end and the
//! gateway to a provider.

use std::process::Command;

use celln_authz_rig::{ScriptedExecutor, TOKEN};

use super::*;

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs etcd, kube-apiserver, kubectl, PostgreSQL, bubblewrap and outside data"]
async fn it_runs_from_policy_to_provider_and_is_cleaned_up() {
    let (api, provider, mut deployment, tokens) = Cluster::prepare().await;
    let objects = default_install(&mut deployment);
    let executor = ScriptedExecutor::start(&mut deployment).await;
    let gateway = Service::start(as_in_the_chart(&deployment, &api, &tokens["gateway"]));
    executor.relay_to(&gateway.url);
    deployment.admission["dialect"] = "sympozium-0.12".into();
    deployment.resolver["dialect"] = "sympozium-0.12".into();
    deployment.write("celln-token", TOKEN);
    let back_end = deployment.serve_back_end();
    let front = front_as_deployed(&deployment, &api, &back_end.url).await;
    let cluster =
        Cluster::assemble(api, provider, deployment, tokens, [gateway, front, back_end]).await;
    cluster.create_all(objects).await;

    let line = cluster.eval(&["--run", "agents/run", "--dialect", "sympozium-0.12"]);
    assert_eq!(json!([line["outcome"], line["warnings"]]), json!(["accept", []]));
    let start = cluster.perform(json!({"namespace": "agents", "run": "run"})).await;
    let turn = json!({"runName": "run", "runUID": start.1["run"]["uid"], "message": "Again."});
    let turn =
        World(World::object("AgentRunTurn", "second", turn)).with("/metadata/namespace", "agents");
    cluster.api.create(&turn.0).await;
    let turn =
        cluster.perform(json!({"namespace": "agents", "run": "run", "turn": "second"})).await;

    let prompts = cluster
        .provider
        .received()
        .into_iter()
        .map(|call| call.body["messages"][1]["content"].clone());
    assert_eq!(Vec::from_iter(prompts), ["Reply with pong.", "Again."]);
    let limits = json!(executor.script().arrived[0].limits);
    assert_eq!(start.1["tools"].as_array().unwrap().len(), 22);
    assert!(is_subset(
        &json!({"https": {"maxRequests": 4}, "httpsPost": {"maxRequests": 4, "maxBodyBytes": 4096}}),
        &limits
    ));
    for operation in [&turn, &start] {
        cluster.clean_up(operation).await;
    }
    let ledger = cluster.deployment.ledger(text(&start.1["run"]["uid"]));
    assert!(ledger["reserved"]["requests"] == 2 && ledger["closedAt"].is_i64(), "{ledger}");

    // The Go example reads the same cluster with client-go.
    let mut example = Command::new("go");
    example.current_dir(repository("sdk/go/examples/live")).args(["run", "-buildvcs=false", "."]);
    example.args(["-dialect", "sympozium-0.12", "-cluster-id", "c", "-kubeconfig"]);
    let output =
        example.arg(cluster.api.kubeconfig("admin-token")).arg("agents/run").output().unwrap();
    let decision: Value =
        serde_json::from_slice(&output.stdout).unwrap_or_else(|_| panic!("{output:?}"));
    for member in ["run", "agent", "runtime", "policy", "tools", "route", "parent", "requestDigest"]
    {
        assert_eq!(decision[member], start.1[member], "{member}");
    }
}

/// Returns the objects of a default install. Only the provider's address and the closure's signer are changed, since
/// those must be ours.
fn default_install(deployment: &mut Deployment) -> Vec<Value> {
    let sources = Sources::read(&[outside("faults/default-install.yaml")]).unwrap();
    let manifests = Manifests::load(&sources, &Options::drafts("agents")).unwrap();
    let mut world = World(json!({}));
    for (key, json) in manifests.objects() {
        let json = String::from_utf8(json)
            .unwrap()
            .replace("https://llm.example.com:8443", &deployment.origin);
        let name = if key.kind == Kind::CellnRuntimeProfile { "profile" } else { &key.name };
        world.0[name] = json.parse().unwrap();
    }
    deployment.adopt(world);
    deployment.world.named_objects().map(|(_, object)| object.clone()).collect()
}

/// Applies `deploy/sympozium`, and runs the front on that folder's settings with its files where the
/// pod would have them. Only the cluster's name and the two addresses are changed.
async fn front_as_deployed(deployment: &Deployment, api: &ApiServer, celln_url: &str) -> Service {
    for name in ["sympozium-system", "celln-system"] {
        api.create(&json!({"kind": "Namespace", "metadata": {"name": name}})).await;
    }
    let folder = repository("deploy/sympozium");
    let mut kubectl = api.kubectl("admin-token");
    let applied = kubectl
        .args(["apply", "--warnings-as-errors", "--kustomize"])
        .arg(&folder)
        .output()
        .unwrap();
    assert!(applied.status.success(), "{applied:?}");

    for (from, to) in [
        ("cert.pem", "tls/tls.crt"),
        ("key.pem", "tls/tls.key"),
        ("database-url", "database/database-url"),
        ("jwks.json", "trust/jwks.json"),
        ("cert.pem", "trust/ca.crt"),
        ("token", "token/receiver-token"),
    ] {
        deployment.write(&format!("pod/{to}"), std::fs::read(deployment.path(from)).unwrap());
    }
    let mut config = Sources::read(&[folder.join("config.yaml")]).unwrap().document().unwrap();
    config["clusterId"] = "c".into();
    config["listen"] = "127.0.0.1:0".into();
    config["cellnUrl"] = celln_url.into();
    deployment.write("pod/config/config.json", config.to_string());
    Service::start(deployment.command_with("serve admission", "pod/config/config.json"))
}

/// Returns a command that runs the image's entry point as the chart does: with its one argument, its paths and
/// settings, UID 65532, a read-only root, and the pod's own service account.
fn as_in_the_chart(deployment: &Deployment, api: &ApiServer, token: &str) -> Command {
    const PRIVATE: &str = "/run/model-gateway/private";
    const ACCOUNT: &str = "/var/run/secrets/kubernetes.io/serviceaccount";
    let config = json!({
        "clusterId": "c",
        "issuer": "sympozium-control-plane",
        "listen": "127.0.0.1:0",
        "tlsCertificateFile": format!("{PRIVATE}/tls.crt"),
        "tlsKeyFile": format!("{PRIVATE}/tls.key"),
        "verificationKeysFile": "/etc/model-gateway/trust/jwks.json",
        "registrationTokenFile": format!("{PRIVATE}/registration-token"),
        "databaseUrlFile": format!("{PRIVATE}/database-url"),
        "privateOrigins": [deployment.origin],
        "readinessNamespaces": ["my-team"],
    });
    for (name, content) in [
        ("chart.json", &*config.to_string()),
        ("registration", TOKEN),
        ("account", token),
        ("namespace", "sympozium-system"),
    ] {
        deployment.write(name, content);
    }
    let mut command = Command::new("bwrap");
    command.args(
        "--die-with-parent --unshare-user --uid 65532 --gid 65532 --clearenv --setenv PATH /app"
            .split(' '),
    );
    command
        .args("--ro-bind /usr /usr --symlink usr/lib /lib --symlink usr/lib64 /lib64".split(' '));
    command.args(["--ro-bind", env!("CARGO_BIN_EXE_celln-authz"), "/app/celln-authz"]);
    for (file, folder, name) in [
        ("chart.json", "/etc/model-gateway/configuration", "gateway.json"),
        ("jwks.json", "/etc/model-gateway/trust", "jwks.json"),
        ("cert.pem", PRIVATE, "tls.crt"),
        ("key.pem", PRIVATE, "tls.key"),
        ("registration", PRIVATE, "registration-token"),
        ("database-url", PRIVATE, "database-url"),
        ("account", ACCOUNT, "token"),
        ("cert.pem", ACCOUNT, "ca.crt"),
        ("namespace", ACCOUNT, "namespace"),
        ("cert.pem", "/etc/ssl/certs", "ca-certificates.crt"),
    ] {
        command.arg("--ro-bind").arg(deployment.path(file)).arg(format!("{folder}/{name}"));
    }
    let port = api.url.rsplit(':').next().unwrap();
    command.args([
        "--setenv",
        "KUBERNETES_SERVICE_HOST",
        "127.0.0.1",
        "--setenv",
        "KUBERNETES_SERVICE_PORT",
        port,
    ]);

    let containerfile = std::fs::read_to_string(repository("deploy/Containerfile")).unwrap();
    let mut target = containerfile.lines().skip_while(|line| !line.ends_with("AS gateway"));
    let entry_point = target.find_map(|line| line.strip_prefix("ENTRYPOINT ")).unwrap();
    command
        .args(["--remount-ro", "/"])
        .args(serde_json::from_str::<Vec<String>>(entry_point).unwrap());
    command.arg("--config=/etc/model-gateway/configuration/gateway.json");
    command
}
