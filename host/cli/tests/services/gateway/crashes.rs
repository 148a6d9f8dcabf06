//! Checks that the budget holds through crashes of the gateway and failures of its store.

use std::collections::BTreeSet;
use std::sync::atomic::Ordering;

use celln_authz_rig::{CommitCuttingProxy, Postgres, Signal, eventually};
use celln_authz_testing::{items, text};

use super::*;

on_both_stores!(
    the_gateway_is_killed_under_load,
    nothing_is_forwarded_while_the_store_is_full,
    a_call_that_a_crash_left_in_flight_becomes_uncertain,
    a_store_from_a_newer_version_is_refused_and_left_untouched,
);

const UNAVAILABLE: &str = "503 MODEL_GATEWAY_UNAVAILABLE";
const CAP: u64 = 60;

/// Eight callers, who each send 12 requests one after another, against a cap of 60.
struct Load {
    run: String,
    grant: Grant,
    delivered: BTreeSet<String>,
}

impl Load {
    async fn register(deployment: &Deployment, gateway: &Service, round: u64) -> Self {
        let run = format!("round-{round}");
        let grant = deployment.grant(&run).with_caps([CAP, 9999], [CAP, 9999]);
        eventually("it registers", async || gateway.register(&grant).await.status == 204).await;
        Self { run, grant, delivered: BTreeSet::new() }
    }

    /// Sends every request while `meanwhile` causes a failure.
    async fn send(&mut self, gateway: &Service, meanwhile: impl Future<Output = ()>) {
        let callers: Vec<_> = (0..8)
            .map(|caller| {
                let ids = (0..12).map(|call| format!("{}/{caller}/{call}", self.run));
                let calls: Vec<_> =
                    ids.map(|id| (gateway.invoke(&self.grant, &id, chat(&id)), id)).collect();
                async move {
                    let mut delivered = Vec::new();
                    for (call, id) in calls {
                        delivered.extend((call.await.status == 200).then_some(id));
                    }
                    delivered
                }
            })
            .collect();
        let callers: Vec<_> = callers.into_iter().map(tokio::spawn).collect();
        meanwhile.await;
        for caller in callers {
            self.delivered.extend(caller.await.unwrap());
        }
    }

    /// Sends every request again. Then checks that none reached the provider twice or unreserved, that exactly the cap
    /// was reserved, and that every delivered answer was recorded.
    async fn repeat_and_check(
        mut self,
        deployment: &Deployment,
        gateway: &Service,
        provider: &Provider,
    ) {
        self.send(gateway, async {}).await;
        let ledger = deployment.ledger(&self.run);
        let rows = |state: Option<&str>| -> BTreeSet<_> {
            items(&ledger["calls"])
                .filter(|call| state.is_none_or(|state| call["state"] == state))
                .map(|call| text(&call["requestId"]).to_owned())
                .collect()
        };
        let received = self.received(provider);
        let distinct: BTreeSet<_> = received.iter().cloned().collect();
        assert_eq!(received.len(), distinct.len(), "a request reached the provider twice");
        assert!(distinct.is_subset(&rows(None)), "a request reached the provider unreserved");
        assert_eq!((rows(None).len() as u64, &ledger["reserved"]["requests"]), (CAP, &json!(CAP)));
        assert!(
            !self.delivered.is_empty() && self.delivered.is_subset(&rows(Some("terminal"))),
            "a delivered answer has no terminal row"
        );
    }

    fn received(&self, provider: &Provider) -> Vec<String> {
        let names =
            provider.received().into_iter().map(|request| text(&request.body["user"]).to_owned());
        names.filter(|name| name.starts_with(&format!("{}/", self.run))).collect()
    }
}

async fn the_gateway_is_killed_under_load(store: Store) {
    let (provider, deployment) = set_up(store).await;
    let mut gateway = deployment.start();
    for round in rounds() {
        let mut load = Load::register(&deployment, &gateway, round).await;
        load.send(&gateway, async {
            seeded_moment(|| provider.calls(), 40, round).await;
            gateway.process.signal(Signal::KILL);
        })
        .await;
        gateway = deployment.start();
        load.repeat_and_check(&deployment, &gateway, &provider).await;
    }
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs PostgreSQL"]
async fn postgres_crashes_under_load() {
    let (provider, mut deployment) = set_up(Store::Postgres).await;
    let gateway = deployment.start();
    for round in rounds() {
        let mut load = Load::register(&deployment, &gateway, round).await;
        load.send(&gateway, async {
            seeded_moment(|| provider.calls(), 40, round).await;
            deployment.postgres.as_mut().unwrap().restart().await;
        })
        .await;
        load.repeat_and_check(&deployment, &gateway, &provider).await;
    }
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs PostgreSQL"]
async fn connections_are_cut_during_a_commit_under_load() {
    let (provider, deployment) = set_up(Store::Postgres).await;
    let proxy = CommitCuttingProxy::start(deployment.postgres.as_ref().unwrap().port).await;
    deployment.write("database-url", Postgres::url(proxy.port));
    let gateway = deployment.start();
    for round in rounds() {
        let mut load = Load::register(&deployment, &gateway, round).await;
        proxy.cuts.store(4, Ordering::Relaxed);
        load.send(&gateway, async {}).await;
        assert!(proxy.cuts.swap(0, Ordering::Relaxed) <= 2, "too few commits were cut");
        load.repeat_and_check(&deployment, &gateway, &provider).await;
    }
}

/// Keeps the store down for longer than a call in flight waits for it.
async fn the_store_stays_down(store: Store) {
    let (provider, mut deployment, gateway, grant) = running(store).await;
    let held = tokio::spawn(gateway.invoke(&grant, "held", scripted(json!({"hold": true}))));
    eventually("the call is out", async || provider.calls() == 1).await;
    let lock = deployment
        .postgres
        .as_mut()
        .map(Postgres::stop)
        .is_none()
        .then(|| deployment.sqlite("ledger"));
    lock.iter().for_each(|lock| lock.execute_batch("BEGIN IMMEDIATE").unwrap());

    let refusal = gateway.invoke(&grant, "1", chat("1")).await.is(UNAVAILABLE);
    assert!(!refusal.headers.contains_key("x-should-retry"));
    gateway.get("/readyz").await.is(UNAVAILABLE);
    if let Some(postgres) = &mut deployment.postgres {
        // The gateway cannot see whether the run is closed, so it aborts the call.
        let aborts = async || gateway.metric("provider_calls_total{outcome=\"ledger-lost\"}").await;
        eventually("the abort", async || aborts().await == 1).await;
        postgres.restart().await;
        held.await.unwrap().is("502 MODEL_PROVIDER_UNAVAILABLE");
    } else {
        // An answer that cannot be recorded is withheld.
        provider.release();
        assert_eq!(held.await.unwrap().is(UNAVAILABLE).headers["x-should-retry"], "false");
    }
    drop(lock);
    gateway.invoke(&grant, "2", chat("2")).await.is("200");
    assert_ne!(gateway.invoke(&grant, "held", scripted(json!({"hold": true}))).await.status, 200);
    assert_eq!(provider.calls(), 2);
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs PostgreSQL, and is slow"]
async fn nothing_is_forwarded_while_the_store_is_down() {
    tokio::join!(the_store_stays_down(Store::Sqlite), the_store_stays_down(Store::Postgres));
}

async fn nothing_is_forwarded_while_the_store_is_full(store: Store) {
    let (provider, deployment, gateway, grant) = running(store).await;
    let set_full = async |is_full: bool| {
        match (store, is_full) {
        (Store::Sqlite, _) => gateway.limit_files(is_full.then_some(16 << 10)),
        // The error comes at COMMIT, as it does when the log cannot be written.
        (Store::Postgres, true) => deployment.sql("ledger", 
            "CREATE FUNCTION refuse() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN RAISE disk_full; END';
             CREATE CONSTRAINT TRIGGER no_room AFTER INSERT ON celln_authz_reservations INITIALLY DEFERRED FOR EACH ROW EXECUTE FUNCTION refuse()",
        ).await,
        (Store::Postgres, false) => deployment.sql("ledger", "DROP FUNCTION refuse CASCADE").await,
    }
    };
    set_full(true).await;
    let replies =
        race((0..10).map(|call| gateway.invoke(&grant, &call.to_string(), chat("")))).await;
    assert_eq!((tally(&replies), provider.calls()), (json!({UNAVAILABLE: 10}), 0));
    gateway.get("/readyz").await.is(UNAVAILABLE);
    set_full(false).await;
    gateway.invoke(&grant, "0", chat("")).await.is("200");
    assert_eq!(
        (provider.calls(), &deployment.ledger("run")["reserved"]["requests"]),
        (1, &json!(1))
    );
}

async fn a_call_that_a_crash_left_in_flight_becomes_uncertain(store: Store) {
    let (provider, deployment, gateway, grant) = running(store).await;
    let calls = ["old", "recent"]
        .map(|id| tokio::spawn(gateway.invoke(&grant, id, scripted(json!({"hold": true})))));
    eventually("both calls are out", async || provider.calls() == 2).await;
    drop((gateway, calls));
    let passed = |id, seconds| {
        format!(
            "UPDATE celln_authz_reservations SET deadline = {} WHERE request_id = '{id}';",
            celln_authz_rig::now() - seconds
        )
    };
    deployment.sql("ledger", &(passed("old", 60) + &passed("recent", 1))).await;

    let gateway = deployment.start();
    eventually("the sweep", async || gateway.log().contains("abandoned-calls")).await;
    let states: BTreeMap<_, _> = items(&deployment.ledger("run")["calls"])
        .map(|call| (call["requestId"].to_string(), call["state"].clone()))
        .collect();
    assert_eq!(Vec::from_iter(states.into_values()), ["uncertain", "in_flight"]);
}

async fn a_store_from_a_newer_version_is_refused_and_left_untouched(store: Store) {
    let (_provider, deployment, gateway, _) = running(store).await;
    drop(gateway);
    deployment.sql("ledger", "INSERT INTO celln_authz_ledger_versions VALUES (99); ALTER TABLE celln_authz_turns RENAME TO later_turns").await;
    let file = || std::fs::read(deployment.path("state/ledger.sqlite")).ok();
    let before = file();
    for command in ["serve gateway", "ledger show"] {
        let output = deployment.command(command).output().unwrap();
        assert_eq!(output.status.code(), Some(2));
        assert!(String::from_utf8(output.stderr).unwrap().contains("format version 99"));
    }
    assert!(file() == before);
    deployment.sql("ledger", "DELETE FROM celln_authz_ledger_versions WHERE version = 99; ALTER TABLE later_turns RENAME TO celln_authz_turns").await;
    assert_eq!(deployment.ledger("run")["turns"][0]["turn"], "run");
}
