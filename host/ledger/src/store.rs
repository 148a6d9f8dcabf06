//! What the ledger asks of a database, and the SQL that both take.

use std::path::PathBuf;

use anyhow::{Result, ensure};
use serde_json::Value;

use crate::postgres::Postgres;
use crate::rows::{Records, Table, Wanted};
use crate::sqlite::Sqlite;

/// Each brings a store from the version before it to its own. Never edit one that was released.
const MIGRATIONS: [&str; 1] = [include_str!("../migrations/1.sql")];

pub enum Location {
    /// SQLite, in this folder.
    Folder(PathBuf),
    /// PostgreSQL. The URL may hold a password.
    Postgres { url: String, tls: Box<rustls::ClientConfig> },
}

#[derive(Clone, Copy, PartialEq)]
pub enum Access {
    /// Create and migrate as needed.
    Write,
    Read,
}

impl Location {
    pub(crate) fn open(&self, access: Access) -> Result<Box<dyn Store>> {
        Ok(match self {
            Self::Folder(folder) => Box::new(Sqlite::open(folder, access)?),
            Self::Postgres { url, tls } => Box::new(Postgres::connect(url, tls, access)?),
        })
    }
}

/// After an error a store is dropped, which rolls back what it had not committed.
pub trait Store: Send {
    /// Starts a transaction, takes its locks and then reads its rows.
    fn begin(&mut self, wanted: &Wanted) -> Result<Records>;

    /// Returns once the changes are durable.
    fn commit(&mut self, changes: &Records) -> Result<()>;

    /// The rows of a table that meet a condition, whose text parameters are `$1` and so on.
    fn select(&mut self, table: &Table, condition: &str, parameters: &[&str])
    -> Result<Vec<Value>>;
}

/// The SQL that brings a store at `version` up to date; none if it is.
pub fn migration(version: i64, access: Access) -> Result<Option<String>> {
    let known = MIGRATIONS.len() as i64;
    ensure!(
        version <= known,
        "the ledger has format version {version}, which a newer celln-authz wrote; this one knows version {known}"
    );
    if version == known {
        return Ok(None);
    }
    ensure!(
        access == Access::Write,
        "the ledger has format version {version}, not {known}; `serve gateway` creates and migrates it"
    );
    Ok(Some(format!(
        "{} CREATE TABLE IF NOT EXISTS celln_authz_versions (version BIGINT NOT NULL); INSERT INTO celln_authz_versions VALUES ({known});",
        MIGRATIONS[usize::try_from(version)?..].concat()
    )))
}

pub const VERSION_QUERY: &str = "SELECT max(version) FROM celln_authz_versions";

impl Table {
    /// What an insert does when the key is taken.
    pub fn on_conflict(&self) -> String {
        if self.changing.is_empty() {
            return String::new();
        }
        let changes: Vec<_> =
            self.changing.iter().map(|column| format!("{column} = excluded.{column}")).collect();
        format!("ON CONFLICT ({}) DO UPDATE SET {}", self.key.join(", "), changes.join(", "))
    }

    /// `value` gives the expression for the key column at a position.
    pub fn key_is(&self, value: impl Fn(usize) -> String) -> String {
        let columns = self
            .key
            .iter()
            .enumerate()
            .map(|(index, column)| format!("{column} = {}", value(index)));
        columns.collect::<Vec<_>>().join(" AND ")
    }
}
