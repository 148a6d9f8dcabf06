//! Durable rows, on SQLite or PostgreSQL.
//!
//! An *operation* names the rows that it wants, and then reads or changes them in memory. Operations
//! that are waiting at the same time form a *batch*, which shares one transaction, and none is answered
//! before that has committed. So a service's logic is written once for both databases, and concurrent
//! calls share a commit without weakening it.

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

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("an identifier holds a NUL character")]
    Unstorable,
    /// The operation may or may not have been committed, so nothing may be done on its strength.
    #[error("the store is unavailable: {0}")]
    Unavailable(String),
}

#[doc(hidden)]
pub use anyhow;
