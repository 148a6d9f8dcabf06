//! Durable rows, on SQLite or PostgreSQL.
//!
//! Each operation names its rows and then changes them in memory. One thread runs all the waiting
//! operations in a single durable transaction, and answers none before that has committed. So a
//! service's logic stands once for both stores, and concurrent calls share a commit without
//! weakening it.

mod backend;
mod postgres;
mod rows;
mod schema;
mod sqlite;
mod writer;

pub use backend::{Location, Reader};
pub use rows::{Key, Loaded, Records, Wanted};
pub use schema::{Row, Rows, Schema, Table};
pub use writer::Store;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("an identifier holds a NUL character")]
    Unstorable,
    /// The operation may or may not have been committed, so nothing may be done on its strength.
    #[error("the store is unavailable: {0}")]
    Unavailable(String),
}
