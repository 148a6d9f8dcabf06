//! A table: its name, its columns and its key.

use crate::columns::{Cell, Column, Columns};

/// The values of a table's key columns.
pub type Key = Vec<String>;

/// The description of one table.
pub struct Table {
    pub(crate) name: &'static str,
    /// The number of leading columns that form the primary key. They all hold text.
    pub(crate) key_length: usize,
    pub(crate) columns: Vec<Column>,
}

impl Table {
    /// Describes the table whose rows are `R`.
    ///
    /// # Panics
    /// The row does not start with `key_length` text columns.
    pub fn of<R: Columns>(name: &'static str, key_length: usize) -> Self {
        let mut columns = Vec::new();
        R::describe("", &mut columns);
        assert!(
            columns.get(..key_length).is_some_and(|key| key.iter().all(|column| column.is_text)),
            "a key of {name} is not text"
        );
        Self { name, key_length, columns }
    }

    #[expect(
        clippy::indexing_slicing,
        reason = "`Table::of` has checked that the table has this many columns."
    )]
    pub(crate) fn key(&self) -> &[Column] {
        &self.columns[..self.key_length]
    }

    #[expect(
        clippy::indexing_slicing,
        reason = "`Table::of` has checked that the table has this many columns."
    )]
    pub(crate) fn others(&self) -> &[Column] {
        &self.columns[self.key_length..]
    }

    #[expect(clippy::indexing_slicing, reason = "A row has a cell for every column of its table.")]
    pub(crate) fn key_of(&self, cells: &[Cell<'_>]) -> Key {
        let text = |cell: &Cell<'_>| match cell {
            Cell::Text(text) => text.to_string(),
            _ => unreachable!("a key is text"),
        };
        cells[..self.key_length].iter().map(text).collect()
    }
}

/// Builds a piece of SQL for each column, from its name and its position counted from 1, and joins the pieces with
/// `separator`.
pub fn each(columns: &[Column], separator: &str, piece: impl Fn(&str, usize) -> String) -> String {
    let pieces = columns.iter().zip(1..).map(|(column, position)| piece(&column.name, position));
    Vec::from_iter(pieces).join(separator)
}

pub fn names(columns: &[Column]) -> String {
    Vec::from_iter(columns.iter().map(|column| &*column.name)).join(", ")
}

/// A struct that is a whole row of a table. [`schema!`](crate::schema) implements this trait.
pub trait Row: Columns {
    /// Returns the table that holds these rows.
    fn table() -> &'static Table;

    /// Returns a query for the rows that meet a condition, such as `WHERE budget_id = $1`.
    fn select(condition: &str) -> String {
        format!("SELECT {} FROM {} {condition}", Self::names(), Self::table().name)
    }
}
