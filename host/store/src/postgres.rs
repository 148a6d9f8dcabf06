//! The store for any number of replicas. A transaction takes two round trips, however many
//! operations share it.

use std::net::IpAddr;

use anyhow::{Context, Result, anyhow};
use serde_json::Value;
use sha2::{Digest, Sha256};
use tokio::runtime::Runtime;
use tokio::try_join;
use tokio_postgres::config::{Host, SslMode};
use tokio_postgres::types::ToSql;
use tokio_postgres::{Client, Config, Statement};
use tokio_postgres_rustls::MakeRustlsConnect;

use crate::backend::{Access, Backend};
use crate::writer::PATIENCE;
use crate::{Key, Records, Schema, Table, Wanted};

/// A replica that dies in a transaction must not keep its locks. A plan that was made for an empty
/// table must still suit a full one. And a commit must be on disk, whatever the server's default.
const SESSION: &str = "
    SET statement_timeout = '5s'; SET idle_in_transaction_session_timeout = '5s';
    SET enable_seqscan = off; SET jit = off; SET plan_cache_mode = force_generic_plan;
    SELECT set_config('synchronous_commit', 'on', false) WHERE current_setting('synchronous_commit') IN ('off', 'local')";
/// Each statement then sees all that was committed before its locks were granted.
const BEGIN: &str = "BEGIN ISOLATION LEVEL READ COMMITTED";
/// A row that does not exist yet cannot be locked, so the locks are advisory.
const LOCK: &str = "SELECT count(pg_advisory_xact_lock(id)) FROM unnest($1::bigint[]) id";

pub struct Postgres {
    schema: Schema,
    client: Client,
    lock: Statement,
    load: Statement,
    save: Statement,
    runtime: Runtime,
    in_transaction: bool,
}

impl Postgres {
    pub fn connect(
        url: &str,
        tls: &rustls::ClientConfig,
        schema: Schema,
        access: Access,
    ) -> Result<Self> {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
        let config = config(url)?;
        let (client, (lock, load, save)) = wait(&runtime, async {
            let (client, connection) = config
                .connect(MakeRustlsConnect::new(tls.clone()))
                .await
                .context("cannot connect to PostgreSQL")?;
            tokio::spawn(connection);
            client.batch_execute(SESSION).await?;
            migrate(&client, &schema, access).await?;
            let (load, save) = (load_sql(&schema), save_sql(&schema));
            let statements =
                try_join!(client.prepare(LOCK), client.prepare(&load), client.prepare(&save))?;
            Ok((client, statements))
        })?;
        Ok(Self { schema, client, lock, load, save, runtime, in_transaction: false })
    }
}

impl Backend for Postgres {
    fn begin(&mut self, wanted: &Wanted) -> Result<Records> {
        // Every process locks in one order, so none can wait for another that waits for it.
        let mut locks = Vec::from_iter(wanted.locks.iter().map(|key| lock_id(&self.schema, key)));
        locks.sort_unstable();
        let keys =
            json_texts(self.schema.tables.iter().map(|table| Vec::from_iter(wanted.of(table))))?;
        self.in_transaction = !locks.is_empty();
        let Self { client, lock, load, runtime, in_transaction, .. } = self;
        wait(runtime, async {
            let (locks, keys) = ([&locks as &(dyn ToSql + Sync)], parameters(&keys));
            let load = client.query_one(&*load, &keys);
            // One statement reads from one snapshot, so reading alone needs no transaction.
            let row = if *in_transaction {
                try_join!(biased; client.batch_execute(BEGIN), client.execute(&*lock, &locks), load)?.2
            } else {
                load.await?
            };
            Ok(serde_json::from_str(row.try_get(0)?)?)
        })
    }

    fn commit(&mut self, changes: &Records) -> Result<()> {
        if !self.in_transaction {
            return Ok(());
        }
        let records = json_texts(changes)?;
        let Self { client, save, runtime, .. } = self;
        wait(runtime, async {
            if changes.iter().all(Vec::is_empty) {
                return Ok(client.batch_execute("COMMIT").await?);
            }
            let records = parameters(&records);
            try_join!(biased; client.execute(&*save, &records), client.batch_execute("COMMIT"))?;
            Ok(())
        })
    }

    fn select(&mut self, table: &Table, condition: &str, values: &[&str]) -> Result<Vec<Value>> {
        let sql = format!("SELECT row_to_json(t)::text FROM {} t WHERE {condition}", table.name);
        let rows =
            wait(&self.runtime, async { Ok(self.client.query(&sql, &parameters(values)).await?) })?;
        rows.iter().map(|row| Ok(serde_json::from_str(row.try_get(0)?)?)).collect()
    }
}

/// TLS, with the certificate verified, unless the URL turns it off or the server is on this machine.
fn config(url: &str) -> Result<Config> {
    let url = url
        .replace("sslmode=verify-full", "sslmode=require")
        .replace("sslmode=verify-ca", "sslmode=require");
    // The parser's message could quote the password.
    let mut config: Config = url.parse().map_err(|_| anyhow!("it is not a PostgreSQL URL"))?;
    let is_local = |host: &Host| match host {
        Host::Tcp(name) => {
            name == "localhost" || name.parse().is_ok_and(|address: IpAddr| address.is_loopback())
        }
        Host::Unix(_) => true,
    };
    if config.get_ssl_mode() == SslMode::Prefer {
        let is_local = config.get_hosts().iter().all(is_local)
            && config.get_hostaddrs().iter().all(IpAddr::is_loopback);
        config.ssl_mode(if is_local { SslMode::Disable } else { SslMode::Require });
    }
    Ok(config)
}

async fn migrate(client: &Client, schema: &Schema, access: Access) -> Result<()> {
    client.batch_execute(BEGIN).await?;
    client.execute(LOCK, &[&vec![lock_id(schema, &Key::new())]]).await?;
    let versions = schema.versions_table();
    let exists =
        client.query_one("SELECT to_regclass($1) IS NOT NULL", &[&versions]).await?.try_get(0)?;
    let version = if exists {
        client.query_one(&format!("SELECT max(version) FROM {versions}"), &[]).await?.try_get(0)?
    } else {
        0
    };
    Ok(client.batch_execute(&format!("{} COMMIT", schema.migration(version, access)?)).await?)
}

/// Takes a JSON list of keys for each table, and gives a JSON list of rows for each.
fn load_sql(schema: &Schema) -> String {
    let tables = schema.tables.iter().zip(1..).map(|(table, parameter)| {
        let row = format!("SELECT * FROM {} WHERE {} LIMIT 1", table.name, table.key_is(|index| format!("k ->> {index}")));
        format!("(SELECT coalesce(json_agg(t), '[]') FROM json_array_elements(${parameter}::text::json) k, LATERAL ({row}) t)")
    });
    format!("SELECT json_build_array({})::text", tables.collect::<Vec<_>>().join(", "))
}

fn save_sql(schema: &Schema) -> String {
    let tables = schema.tables.iter().zip(1..).map(|(table @ Table { name, .. }, parameter)| {
        format!("t{parameter} AS (INSERT INTO {name} SELECT * FROM json_populate_recordset(NULL::{name}, ${parameter}::text::json) {})", table.on_conflict())
    });
    format!("WITH {} SELECT", tables.collect::<Vec<_>>().join(", "))
}

fn lock_id(schema: &Schema, key: &Key) -> i64 {
    let digest = Sha256::digest(format!("celln-authz\0{}\0{}", schema.name, key.join("\0")));
    i64::from_be_bytes(std::array::from_fn(|index| digest[index]))
}

fn json_texts(lists: impl IntoIterator<Item: serde::Serialize>) -> Result<Vec<String>> {
    Ok(lists.into_iter().map(|list| serde_json::to_string(&list)).collect::<Result<_, _>>()?)
}

fn parameters(values: &[impl ToSql + Sync]) -> Vec<&(dyn ToSql + Sync)> {
    values.iter().map(|value| value as _).collect()
}

fn wait<T>(runtime: &Runtime, work: impl Future<Output = Result<T>>) -> Result<T> {
    runtime.block_on(async {
        tokio::time::timeout(PATIENCE, work).await.context("PostgreSQL did not answer in time")?
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_local_server_goes_without_tls_by_default() {
        for (url, mode) in [
            ("postgres://db.example.com/ledger", SslMode::Require),
            ("postgres://db.example.com/ledger?sslmode=verify-full", SslMode::Require),
            ("postgres://localhost,db.example.com/ledger", SslMode::Require),
            ("host=localhost hostaddr=192.0.2.1", SslMode::Require),
            ("postgres://127.0.0.1/ledger?sslmode=require", SslMode::Require),
            ("postgres://127.0.0.1/ledger", SslMode::Disable),
            ("postgres://db.example.com/ledger?sslmode=disable", SslMode::Disable),
        ] {
            assert_eq!(config(url).unwrap().get_ssl_mode(), mode, "{url}");
        }
    }
}
