//! Checks that no call fails while tokens, certificates and the database URL change under load.

use std::cell::Cell;
use std::fs;

use celln_authz_rig::{
    Deployment, Postgres, Provider, Service, Signal, Store, TOKEN, eventually, new_identity,
};

use crate::*;

/// Calls from four callers while `change` happens, and fails if any call does.
async fn under_load(
    call: impl AsyncFn(usize) -> Reply,
    change: impl AsyncFnOnce(&dyn Fn() -> usize),
) {
    let begun = Cell::new(0);
    let is_done = Cell::new(false);
    let caller = async || {
        while !is_done.get() {
            begun.set(begun.get() + 1);
            call(begun.get()).await.is("200");
            // Without a pause, a quick machine would spend the largest budget there is.
            tokio::time::sleep(Duration::from_millis(10)).await;
        }
    };
    let changing = async {
        change(&|| begun.get()).await;
        is_done.set(true);
    };
    tokio::join!(caller(), caller(), caller(), caller(), changing);
}

/// Lets enough calls begin that every earlier one has ended.
async fn some_calls(begun: &dyn Fn() -> usize) {
    let enough = begun() + 40;
    eventually("calls go on", async || begun() > enough).await;
}

async fn reloads(service: &Service, times: usize) {
    eventually("it reloads", async || {
        service.log().matches(r#""event":"reloaded""#).count() >= times
    })
    .await;
}

/// Starts both services. Every resolve calls the gateway for the key's Secret, with the resolver's token and over TLS.
async fn resolver_and_gateway() -> (Deployment, Service, Service) {
    let mut deployment =
        Deployment::new(env!("CARGO_BIN_EXE_celln-authz"), Store::Sqlite, "https://a.example")
            .await;
    for (file, copy) in
        [("token", "gateway-tokens"), ("token", "sent-token"), ("cert.pem", "ca.pem")]
    {
        deployment.write(copy, fs::read(deployment.path(file)).unwrap());
    }
    for (key, file) in [
        ("registrationTokenFile", "gateway-tokens"),
        ("tlsCertificateFile", "cert.pem"),
        ("tlsKeyFile", "key.pem"),
    ] {
        deployment.config[key] = file.into();
    }
    let gateway = deployment.start();
    for (key, value) in [
        ("gatewayUrl", &*gateway.url),
        ("gatewayTokenFile", "sent-token"),
        ("gatewayCaFile", "ca.pem"),
    ] {
        deployment.resolver[key] = value.into();
    }
    let resolver = deployment.serve("resolver");
    (deployment, resolver, gateway)
}

fn run() -> Value {
    json!({"namespace": "team", "run": "run"})
}

#[tokio::test(flavor = "multi_thread")]
async fn a_token_is_swapped_with_no_failure() {
    let (deployment, resolver, gateway) = resolver_and_gateway().await;
    let swap = async |begun: &dyn Fn() -> usize| {
        deployment.write("gateway-tokens", format!("\u{feff}{TOKEN}\r\n\r\n  new-marker \r\n"));
        deployment.write("sent-token", format!("new-marker\n{TOKEN}\n"));
        some_calls(begun).await;
        deployment.write("gateway-tokens", "new-marker");
        reloads(&gateway, 2).await;
        for bad in ["", "# rotated on Friday\nother-marker"] {
            deployment.write("gateway-tokens", bad);
            deployment.write("sent-token", bad);
            some_calls(begun).await;
        }
        eventually("it says so", async || gateway.log().contains("line 1 of")).await;
    };
    under_load(async |_| resolver.resolve(run()).await, swap).await;
    assert_eq!(gateway.metric("trust_stale").await, 1);
    Reply::of(gateway.post("/internal/pin", TOKEN, "{}")).await.is("401 MODEL_AUTH_UNAUTHORIZED");
    assert!(!gateway.log().contains("-marker"));

    deployment.write("sent-token", TOKEN);
    let refused = resolver.resolve(run()).await.is("503").json();
    assert_eq!(
        refused["error"],
        "the gateway refused the resolver's token: check `gatewayTokenFile`"
    );
}

#[tokio::test(flavor = "multi_thread")]
async fn a_certificate_and_its_authority_are_replaced_with_no_failure() {
    let (deployment, resolver, gateway) = resolver_and_gateway().await;
    let old = fs::read_to_string(deployment.path("ca.pem")).unwrap();
    let (new, key) = new_identity();
    let replace = async |begun: &dyn Fn() -> usize| {
        deployment.write("ca.pem", format!("{old}{new}"));
        // Until its key follows, the new certificate is unusable, so the gateway keeps the old one.
        deployment.write("cert.pem", &new);
        eventually("it says so", async || gateway.log().contains("does not suit")).await;
        Reply::of(celln_authz_rig::client().get(format!("{}/healthz", gateway.url)))
            .await
            .is("204");
        deployment.write("key.pem", &key);
        // `cert.pem` also holds the authority for providers, so it has already caused one reload.
        reloads(&gateway, 2).await;
        some_calls(begun).await;
    };
    under_load(async |_| resolver.resolve(run()).await, replace).await;
    assert_eq!(
        Reply::of(celln_authz_rig::client().get(format!("{}/healthz", gateway.url))).await.status,
        0
    );

    // Only a resolver with no open connection shows which authorities are trusted.
    deployment.write("ca.pem", &old);
    let fresh = deployment.serve("resolver");
    assert!(fresh.resolve(run()).await.is("503").text.contains("`gatewayCaFile`"));
    deployment.write("ca.pem", &new);
    fresh.resolve(run()).await.is("200");
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs PostgreSQL"]
async fn the_database_url_changes_with_no_failure() {
    let provider = Provider::start(true);
    let deployment =
        Deployment::new(env!("CARGO_BIN_EXE_celln-authz"), Store::Postgres, &provider.origin).await;
    let url = |role: &str| {
        Postgres::url(deployment.postgres.as_ref().unwrap().port)
            .replace("//ledger", &format!("//{role}"))
    };
    deployment
        .sql("", "CREATE ROLE first SUPERUSER LOGIN; CREATE ROLE second SUPERUSER LOGIN")
        .await;
    deployment.write("database-url", url("first"));
    let gateway = deployment.start();
    let grant = deployment.grant("run").with_caps([6144, 100_000], [6144, 100_000]);
    gateway.register(&grant).await.is("204");
    let change = async |begun: &dyn Fn() -> usize| {
        for (count, bad) in [(1, url("nobody")), (2, "not a URL".into())] {
            deployment.write("database-url", bad);
            eventually("it says so", async || {
                gateway.log().matches("cannot-reread").count() == count
            })
            .await;
        }
        deployment.write("database-url", url("second"));
        reloads(&gateway, 1).await;
        let client = deployment.postgres.as_ref().unwrap().client().await;
        let sessions = "SELECT 1 FROM pg_stat_activity WHERE usename = 'first'";
        eventually("the old role is not in use", async || {
            client.query(sessions, &[]).await.unwrap().is_empty()
        })
        .await;
        deployment.sql("", "ALTER ROLE first NOLOGIN").await;
        some_calls(begun).await;
    };
    let chat =
        json!({"model": "m", "messages": [{"role": "user", "content": "?"}], "max_tokens": 10});
    under_load(async |call| gateway.invoke(&grant, &call.to_string(), chat.clone()).await, change)
        .await;
    assert_eq!(deployment.ledger("run")["reserved"]["requests"], provider.calls());
    assert_eq!(gateway.metric("trust_stale").await, 0);
    assert!(!gateway.log().contains("-marker"));
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs PostgreSQL"]
async fn a_rolling_restart_loses_nothing() {
    let mut deployment =
        Deployment::new(env!("CARGO_BIN_EXE_celln-authz"), Store::Postgres, "https://a.example")
            .await;
    deployment.resolver["shutdownDelaySeconds"] = 60.into();
    let mut replicas = [deployment.serve("resolver"), deployment.serve("resolver")];
    // Like Kubernetes, the test moves the traffic only some time after the signal.
    let endpoint = Cell::new(0);
    let restart = async |begun: &dyn Fn() -> usize| {
        let leaving = &replicas[0];
        some_calls(begun).await;
        leaving.process.signal(Signal::TERM);
        eventually("readiness fails", async || leaving.get("/readyz").await.status == 503).await;
        some_calls(begun).await;
        assert_eq!(leaving.resolve(run()).await.is("200").headers["connection"], "close");
        endpoint.set(1);
        some_calls(begun).await;
        // A second signal ends the delay.
        leaving.process.signal(Signal::TERM);
        some_calls(begun).await;
    };
    under_load(async |_| replicas[endpoint.get()].resolve(run()).await, restart).await;
    assert!(replicas[0].process.child.wait().unwrap().success());
}
