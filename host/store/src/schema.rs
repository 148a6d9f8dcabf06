//! One service's tables and their format version. Several services may share a database.

use anyhow::{Result, ensure};

use crate::rows::AnyLoaded;

/// The rows that a transaction holds in memory. [`schema!`](crate::schema) implements this trait.
pub trait Rows: Default + Send + 'static {
    /// The store's name, which is part of its SQLite file name, its version table's name and its lock IDs.
    const NAME: &str;
    /// The SQL scripts that each raise the format version by one. Never edit a script that was released.
    const MIGRATIONS: &[&str];

    /// Returns the loaded rows of every table, always in the same order.
    fn tables(&mut self) -> Vec<&mut dyn AnyLoaded>;
}

/// Declares a [`Rows`] with a field for each table. A table's name is `celln_authz_` followed by the field's name, and
/// the number after `keyed by` says how many of the row's first columns form its key.
#[macro_export]
macro_rules! schema {
    ($rows:ident is $name:literal, $migrations:expr; $($table:ident: $row:ty, keyed by $key_length:literal;)*) => {
        #[derive(Default)]
        pub struct $rows {
            $(pub $table: $crate::Loaded<$row>),*
        }

        $(impl $crate::Row for $row {
            fn table() -> &'static $crate::Table {
                static TABLE: std::sync::LazyLock<$crate::Table> = std::sync::LazyLock::new(|| {
                    $crate::Table::of::<$row>(concat!("celln_authz_", stringify!($table)), $key_length)
                });
                &TABLE
            }
        })*

        impl $crate::Rows for $rows {
            const NAME: &str = $name;
            const MIGRATIONS: &[&str] = &$migrations;

            fn tables(&mut self) -> Vec<&mut dyn $crate::AnyLoaded> {
                vec![$(&mut self.$table),*]
            }
        }
    };
}

/// What opening a store may do to it.
#[derive(Clone, Copy, PartialEq)]
pub enum Access {
    /// The store is created and migrated as needed.
    Create,
    /// The store is used as it is. A store that has vanished counts as an outage, and never as an empty store.
    Existing,
}

pub fn versions_table<R: Rows>() -> String {
    format!("celln_authz_{}_versions", R::NAME)
}

/// Returns the SQL that brings a store at `version` up to date. The SQL is empty if the store is up to date already.
pub fn migration<R: Rows>(version: i64, access: Access) -> Result<String> {
    let name = R::NAME;
    let known = R::MIGRATIONS.len() as i64;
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
    #[expect(
        clippy::indexing_slicing,
        reason = "The version is below the number of migrations, as checked above."
    )]
    let steps = R::MIGRATIONS[usize::try_from(version)?..].concat();
    let versions = versions_table::<R>();
    Ok(format!(
        "{steps} CREATE TABLE IF NOT EXISTS {versions} (version BIGINT NOT NULL); INSERT INTO {versions} VALUES ({known});"
    ))
}
