//! One service's tables and their format version. Several services may share a database.

use anyhow::{Result, ensure};

use crate::rows::AnyLoaded;

/// The rows that a transaction holds in memory. [`schema!`](crate::schema) writes this.
pub trait Rows: Default + Send + 'static {
    const NAME: &str;
    /// Each brings a store from the version before it to its own. Never edit one that was released.
    const MIGRATIONS: &[&str];

    fn tables(&mut self) -> Vec<&mut dyn AnyLoaded>;
}

/// Declares a [`Rows`] with a field for each table. The table is called `celln_authz_` and the field's
/// name, and the number is how many of the row's first columns are its key.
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
    /// Create and migrate it as needed.
    Create,
    /// Use it as it is. A store that has vanished is an outage, and never an empty store.
    Existing,
}

pub fn versions_table<R: Rows>() -> String {
    format!("celln_authz_{}_versions", R::NAME)
}

/// The SQL that brings a store at `version` up to date, which is empty if it already is.
pub fn migration<R: Rows>(version: i64, access: Access) -> Result<String> {
    let (name, known) = (R::NAME, R::MIGRATIONS.len() as i64);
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
    let steps = R::MIGRATIONS[usize::try_from(version)?..].concat();
    let versions = versions_table::<R>();
    Ok(format!(
        "{steps} CREATE TABLE IF NOT EXISTS {versions} (version BIGINT NOT NULL); INSERT INTO {versions} VALUES ({known});"
    ))
}
