//! Tests the store's transactions directly, with no service in front.

use std::sync::Arc;

use celln_authz_rig::{Deployment, PgBouncer, Postgres, Store as Database, client_config};
use celln_authz_store::{Error, Key, Location, Row, RowRequest, Store};
use tokio::task::JoinSet;

on_both_stores!(
    no_update_is_lost_between_two_replicas,
    every_column_is_saved_as_it_was,
    misuse_fails_loudly_and_commits_nothing,
    an_unreadable_row_fails_only_those_who_want_it,
);

celln_authz_store::columns! {
    #[derive(Clone, Debug, Default, PartialEq)]
    pub struct Account {
        bank: String,
        name: String,
        balance: u64,
        note: Option<String>,
    }
}

celln_authz_store::schema! {
    Rows is "bank", ["CREATE TABLE celln_authz_accounts (bank TEXT NOT NULL, name TEXT NOT NULL, balance BIGINT, note TEXT, PRIMARY KEY (bank, name));"];
    accounts: Account, keyed by 2;
}

async fn deployment(database: Database) -> Deployment {
    Deployment::new("unused", database, "https://a.example").await
}

fn open_url(url: String) -> anyhow::Result<Arc<Store<Rows>>> {
    Store::open(Location::Postgres { url, tls: client_config().into() }).map(Arc::new)
}

fn open(deployment: &Deployment) -> Arc<Store<Rows>> {
    match &deployment.postgres {
        Some(postgres) => open_url(Postgres::url(postgres.port)).unwrap(),
        None => Store::open(Location::Folder(deployment.path("state"))).unwrap().into(),
    }
}

fn key(name: &str) -> Key {
    vec!["bank".into(), name.into()]
}

fn locked(names: &[&str]) -> RowRequest {
    names.iter().fold(RowRequest::default(), |request, name| {
        request.row::<Account>(key(name)).lock(key(name))
    })
}

fn account(name: &str) -> Account {
    Account { bank: "bank".into(), name: name.into(), ..Account::default() }
}

/// Adds 1 to each of these accounts, opening any that is new.
fn deposit(
    store: &Arc<Store<Rows>>,
    names: &[&str],
) -> impl Future<Output = Result<(), Error>> + use<> {
    let store = Arc::clone(store);
    let request = locked(names);
    let names = Vec::from_iter(names.iter().map(|name| name.to_string()));
    let change = move |rows: &mut Rows| {
        for name in names {
            let before = rows.accounts.get(&key(&name)).cloned().unwrap_or(account(&name));
            rows.accounts.put(Account { balance: before.balance + 1, ..before });
        }
        Ok(())
    };
    async move { store.transact(request, change).await }
}

async fn all(store: &Store<Rows>) -> Vec<Account> {
    store
        .query(Account::select("WHERE bank = $1 ORDER BY name"), vec!["bank".into()])
        .await
        .unwrap()
}

/// Races many deposits through each replica, all of which also touch one shared row.
async fn race_deposits(replicas: &[Arc<Store<Rows>>; 2]) {
    let mut running = JoinSet::new();
    for caller in 0..40 {
        let store = Arc::clone(&replicas[caller % 2]);
        running.spawn(async move {
            for round in 0..25 {
                deposit(&store, &[&format!("own-{}", (caller + round) % 5), "shared"])
                    .await
                    .unwrap();
                let keys = ["shared", "own-0", "own-1", "own-2", "own-3", "own-4"].map(key);
                let view = keys
                    .iter()
                    .fold(RowRequest::default(), |view, key| view.row::<Account>(key.clone()));
                let read = move |rows: &mut Rows| {
                    Ok::<_, Error>(
                        keys.map(|key| rows.accounts.get(&key).map_or(0, |row| row.balance)),
                    )
                };
                let [shared, own @ ..] = store.transact(view, read).await.unwrap();
                assert_eq!(shared, own.iter().sum::<u64>(), "a read saw two moments");
            }
        });
    }
    running.join_all().await;
    let balances = all(&replicas[0]).await.into_iter().map(|account| account.balance);
    assert_eq!(Vec::from_iter(balances), [200, 200, 200, 200, 200, 1000]);
}

async fn no_update_is_lost_between_two_replicas(database: Database) {
    let deployment = deployment(database).await;
    race_deposits(&[open(&deployment), open(&deployment)]).await;
}

async fn every_column_is_saved_as_it_was(database: Database) {
    let deployment = deployment(database).await;
    let store = open(&deployment);
    let names = ["'); --", "NULL", "{a,\"b\"}\\é"];
    for (balance, note) in [(i64::MAX as u64, Some("$1 ' \\ {}")), (0, None), (1, Some(""))] {
        let rows =
            names.map(|name| Account { balance, note: note.map(Into::into), ..account(name) });
        let saved = rows.clone();
        let refuse = move |rows: &mut Rows| {
            saved.into_iter().for_each(|row| rows.accounts.put(row));
            Err::<(), _>(Error::Unstorable)
        };
        // What an operation wrote is committed even when it then refuses.
        store.transact(locked(&names), refuse).await.unwrap_err();
        assert_eq!(all(&open(&deployment)).await, rows);
    }
    assert!(matches!(deposit(&store, &["a\0"]).await, Err(Error::Unstorable)));
}

async fn misuse_fails_loudly_and_commits_nothing(database: Database) {
    let deployment = deployment(database).await;
    let store = open(&deployment);
    deposit(&store, &["a"]).await.unwrap();
    let before = all(&store).await;
    type Misuse = fn(&mut Rows);
    let misuses: [(RowRequest, Misuse); 5] = [
        (locked(&["b"]), |rows| _ = rows.accounts.get(&key("a"))),
        (locked(&["b"]), |rows| {
            ["b", "c"].into_iter().for_each(|name| rows.accounts.put(account(name)))
        }),
        (RowRequest::default().row::<Account>(key("a")), |rows| rows.accounts.put(account("a"))),
        (locked(&["a"]), |rows| rows.accounts.change(&key("a"), |row| row.name = "b".into())),
        (locked(&["a"]), |rows| rows.accounts.change(&key("a"), |row| row.balance = u64::MAX)),
    ];
    for (request, misuse) in misuses {
        let change = move |rows: &mut Rows| {
            misuse(rows);
            Ok(())
        };
        assert!(matches!(store.transact(request, change).await, Err(Error::Unavailable(_))));
        assert_eq!(all(&store).await, before);
    }
    deposit(&store, &["a", "b"]).await.unwrap();
}

async fn an_unreadable_row_fails_only_those_who_want_it(database: Database) {
    let deployment = deployment(database).await;
    let store = open(&deployment);
    deployment
        .sql("bank", "INSERT INTO celln_authz_accounts VALUES ('bank', 'bad', -1, NULL)")
        .await;
    let deposits = ["good", "bad"].repeat(50).into_iter().map(|name| deposit(&store, &[name]));
    let results = JoinSet::from_iter(deposits).join_all().await;
    let failures = Vec::from_iter(
        results.iter().filter_map(|result| Some(result.as_ref().err()?.to_string())),
    );
    assert!(
        failures.len() == 50 && failures[0].contains("cannot be read: balance"),
        "{failures:?}"
    );
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs PostgreSQL"]
async fn a_locked_row_holds_up_only_those_who_need_it() {
    let deployment = deployment(Database::Postgres).await;
    let store = open(&deployment);
    let outsider = deployment.postgres.as_ref().unwrap().client().await;
    deposit(&store, &["held", "shared"]).await.unwrap();
    outsider
        .batch_execute("BEGIN; SELECT FROM celln_authz_accounts WHERE name = 'held' FOR UPDATE")
        .await
        .unwrap();
    let waiting = tokio::spawn(deposit(&store, &["held", "shared"]));
    for _ in 0..20 {
        let others = (0..20).map(|_| deposit(&store, &["free", "shared"]));
        JoinSet::from_iter(others).join_all().await.into_iter().for_each(Result::unwrap);
    }
    assert!(!waiting.is_finished());
    outsider.batch_execute("COMMIT").await.unwrap();
    waiting.await.unwrap().unwrap();
    assert_eq!(
        Vec::from_iter(all(&store).await.iter().map(|account| account.balance)),
        [400, 2, 402]
    );
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs PostgreSQL and PgBouncer"]
async fn it_works_through_pgbouncer_and_leaves_nothing_behind() {
    let postgres = Postgres::start().await;
    let pooler = PgBouncer::start(&postgres).await;
    let replicas = [(); 2].map(|()| open_url(Postgres::url(pooler.port)).unwrap());
    race_deposits(&replicas).await;
    replicas[0].ping().await.unwrap();

    // Two open transactions hold both of the pooler's server connections.
    let clients = [Postgres::client_at(pooler.port).await, Postgres::client_at(pooler.port).await];
    let leftovers = "SELECT name FROM pg_settings WHERE source = 'session' AND name NOT IN ('application_name', 'client_encoding')
                     UNION ALL SELECT name FROM pg_prepared_statements UNION ALL SELECT locktype FROM pg_locks WHERE locktype = 'advisory'";
    for client in &clients {
        client.batch_execute("BEGIN").await.unwrap();
        assert_eq!(client.query_typed(leftovers, &[]).await.unwrap().len(), 0);
    }
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs PostgreSQL"]
async fn a_urls_own_authority_is_trusted_as_psql_would() {
    let mut deployment = deployment(Database::Postgres).await;
    let postgres = deployment.postgres.as_mut().unwrap();
    postgres.offer_tls().await;
    let port = postgres.port;
    deployment.write("other.pem", celln_authz_rig::other_certificate());
    for (host, mode, authority, connects) in [
        ("localhost", "verify-full", Some("cert.pem"), true),
        ("other.example", "verify-full", Some("cert.pem"), false),
        ("other.example", "verify-ca", Some("cert.pem"), true),
        ("other.example", "require", Some("cert.pem"), true),
        ("localhost", "verify-ca", Some("other.pem"), false),
        // When the URL names no authority, only the name tells this server from anyone else's, so it is checked.
        ("other.example", "verify-ca", None, false),
    ] {
        let root =
            authority.map(|file| format!("&sslrootcert={}", deployment.path(file).display()));
        let url = format!(
            "postgresql://ledger@{host}:{port}/postgres?hostaddr=127.0.0.1&sslmode={mode}{}",
            root.unwrap_or_default()
        );
        let store = open_url(url.clone());
        assert_eq!(store.is_ok(), connects, "{url}");
        if let Ok(store) = store {
            deposit(&store, &["a"]).await.unwrap();
        }
    }
}
