//! Durable rows, on SQLite or PostgreSQL.
//!
//! An *operation* names the rows that it needs, and then reads or changes them in memory. Operations that are waiting
//! at the same time form a *batch*, which shares one transaction, and no operation is answered before that transaction
//! has committed. So a service's logic is written once for both databases, and concurrent calls share a commit without
//! losing durability.

#![deny(clippy::expect_used, clippy::indexing_slicing, clippy::panic, clippy::unwrap_used)]
#![deny(missing_docs, clippy::missing_errors_doc)]

mod columns;
mod identifiers;
mod operation;
mod postgres;
mod rows;
mod schema;
mod sqlite;
mod store;
mod table;

pub use columns::{Cell, Cells, Column, Columns};
pub use rows::{AnyLoaded, Loaded, RowRequest};
pub use schema::Rows;
pub use store::{Location, Store};
pub use table::{Key, Row, Table};

/// The reason why the store did not carry out an operation.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// An identifier holds a NUL character, which PostgreSQL cannot store. Nothing was written.
    #[error("an identifier holds a NUL character")]
    Unstorable,
    /// The database failed or did not answer. The operation may or may not have been committed, so the caller must not
    /// act on it.
    #[error("the store is unavailable: {0}")]
    Unavailable(String),
}

#[doc(hidden)]
pub use anyhow;
