//! One service's tables and their format version. Several services may share a database.

use anyhow::{Result, ensure};
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::Records;
use crate::backend::Access;

pub struct Schema {
    pub name: &'static str,
    /// Each brings a store from the version before it to its own. Never edit one that was released.
    pub migrations: &'static [&'static str],
    pub tables: &'static [Table],
}

pub struct Table {
    pub name: &'static str,
    /// These are text.
    pub key: &'static [&'static str],
    /// All other columns are fixed at creation.
    pub changing: &'static [&'static str],
}

/// Its members are its table's columns: text, integers and nulls.
pub trait Row: DeserializeOwned + Serialize + Send + 'static {
    const TABLE: Table;
}

/// The rows that a transaction holds in memory. [`schema!`](crate::schema) writes this.
pub trait Rows: Sized + 'static {
    const SCHEMA: Schema;

    /// A row that cannot be read is an error, never an absence.
    fn read(records: Records) -> serde_json::Result<Self>;

    fn changes(&self) -> serde_json::Result<Records>;
}

/// Declares a [`Rows`] with a field for each table, which is `celln_authz_` and the field's name.
#[macro_export]
macro_rules! schema {
    ($rows:ident is $name:literal, $migrations:expr; $($table:ident: $row:ty, key $key:expr, changing $changing:expr;)*) => {
        pub struct $rows {
            $(pub $table: $crate::Loaded<$row>),*
        }

        $(impl $crate::Row for $row {
            const TABLE: $crate::Table = $crate::Table { name: concat!("celln_authz_", stringify!($table)), key: &$key, changing: &$changing };
        })*

        impl $crate::Rows for $rows {
            const SCHEMA: $crate::Schema = $crate::Schema { name: $name, migrations: &$migrations, tables: &[$(<$row as $crate::Row>::TABLE),*] };

            fn read(records: $crate::Records) -> serde_json::Result<Self> {
                let mut records = records.into_iter();
                Ok(Self { $($table: $crate::Loaded::read(records.next().expect("a list for each table"))?),* })
            }

            fn changes(&self) -> serde_json::Result<$crate::Records> {
                Ok(vec![$(self.$table.changes()?),*])
            }
        }
    };
}

impl Schema {
    pub(crate) fn versions_table(&self) -> String {
        format!("celln_authz_{}_versions", self.name)
    }

    /// The SQL that brings a store at `version` up to date; empty if it is.
    pub(crate) fn migration(&self, version: i64, access: Access) -> Result<String> {
        let (name, known) = (self.name, self.migrations.len() as i64);
        ensure!(
            version <= known,
            "the {name} has format version {version}, which a newer celln-authz wrote; this one knows version {known}"
        );
        if version == known {
            return Ok(String::new());
        }
        ensure!(
            access == Access::Create,
            "the {name} has format version {version}, not {known}; its service creates and migrates it when it starts"
        );
        let (steps, versions) =
            (self.migrations[usize::try_from(version)?..].concat(), self.versions_table());
        Ok(format!(
            "{steps} CREATE TABLE IF NOT EXISTS {versions} (version BIGINT NOT NULL); INSERT INTO {versions} VALUES ({known});"
        ))
    }
}

impl Table {
    /// What an insert does when the key is taken.
    pub(crate) fn on_conflict(&self) -> String {
        if self.changing.is_empty() {
            return String::new();
        }
        let changes: Vec<_> =
            self.changing.iter().map(|column| format!("{column} = excluded.{column}")).collect();
        format!("ON CONFLICT ({}) DO UPDATE SET {}", self.key.join(", "), changes.join(", "))
    }

    /// `value` gives the expression for the key column at a position.
    pub(crate) fn key_is(&self, value: impl Fn(usize) -> String) -> String {
        let columns = self
            .key
            .iter()
            .enumerate()
            .map(|(index, column)| format!("{column} = {}", value(index)));
        columns.collect::<Vec<_>>().join(" AND ")
    }
}
