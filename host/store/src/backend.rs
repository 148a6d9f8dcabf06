//! What a store asks of a database.

use std::path::PathBuf;

use anyhow::Result;
use serde_json::Value;

use crate::postgres::Postgres;
use crate::sqlite::Sqlite;
use crate::{Records, Row, Rows, Schema, Table, Wanted};

pub enum Location {
    /// SQLite, in this folder.
    Folder(PathBuf),
    /// PostgreSQL. The URL may hold a password.
    Postgres { url: String, tls: Box<rustls::ClientConfig> },
}

#[derive(Clone, Copy, PartialEq)]
pub enum Access {
    /// Create and migrate as needed.
    Create,
    /// After an error. A store that has vanished is an outage, and never an empty store.
    Reopen,
    Read,
}

impl Location {
    /// For a look from outside the service. It creates and changes nothing.
    pub fn reader<R: Rows>(&self) -> Result<Reader> {
        self.open(R::SCHEMA, Access::Read).map(Reader)
    }

    pub(crate) fn open(&self, schema: Schema, access: Access) -> Result<Box<dyn Backend>> {
        Ok(match self {
            Self::Folder(folder) => Box::new(Sqlite::open(folder, schema, access)?),
            Self::Postgres { url, tls } => Box::new(Postgres::connect(url, tls, schema, access)?),
        })
    }
}

pub struct Reader(Box<dyn Backend>);

impl Reader {
    /// The rows that meet a condition in SQL, whose text parameters are `$1` and so on.
    pub fn select<R: Row>(&mut self, condition: &str, parameters: &[&str]) -> Result<Vec<R>> {
        select(&mut *self.0, condition, parameters)
    }
}

pub fn select<R: Row>(
    backend: &mut dyn Backend,
    condition: &str,
    parameters: &[&str],
) -> Result<Vec<R>> {
    Ok(serde_json::from_value(backend.select(&R::TABLE, condition, parameters)?.into())?)
}

/// After an error it is dropped, which rolls back what it had not committed.
pub trait Backend: Send {
    /// Starts a transaction, takes its locks and then reads its rows.
    fn begin(&mut self, wanted: &Wanted) -> Result<Records>;

    /// Returns once the changes are durable.
    fn commit(&mut self, changes: &Records) -> Result<()>;

    fn select(&mut self, table: &Table, condition: &str, parameters: &[&str])
    -> Result<Vec<Value>>;
}
