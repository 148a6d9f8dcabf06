//! A table: its name, its columns and its key.

use crate::columns::{Cell, Column, Columns};

/// The values of a table's key columns.
pub type Key = Vec<String>;

pub struct Table {
    pub name: &'static str,
    /// This many columns at the start are the primary key. They hold text.
    pub key_length: usize,
    pub columns: Vec<Column>,
}

impl Table {
    pub fn of<R: Columns>(name: &'static str, key_length: usize) -> Self {
        let mut columns = Vec::new();
        R::describe("", &mut columns);
        assert!(
            columns[..key_length].iter().all(|column| column.is_text),
            "a key of {name} is not text"
        );
        Self { name, key_length, columns }
    }

    pub(crate) fn key(&self) -> &[Column] {
        &self.columns[..self.key_length]
    }

    pub(crate) fn others(&self) -> &[Column] {
        &self.columns[self.key_length..]
    }

    pub(crate) fn key_of(&self, cells: &[Cell<'_>]) -> Key {
        let text = |cell: &Cell<'_>| match cell {
            Cell::Text(text) => text.to_string(),
            _ => unreachable!("a key is text"),
        };
        cells[..self.key_length].iter().map(text).collect()
    }
}

/// A piece of SQL for each column, given its name and its position from 1, joined by `separator`.
pub fn each(columns: &[Column], separator: &str, piece: impl Fn(&str, usize) -> String) -> String {
    let pieces = columns.iter().zip(1..).map(|(column, position)| piece(&column.name, position));
    Vec::from_iter(pieces).join(separator)
}

pub fn names(columns: &[Column]) -> String {
    Vec::from_iter(columns.iter().map(|column| &*column.name)).join(", ")
}

pub trait Row: Columns {
    fn table() -> &'static Table;

    /// A query for the rows that meet a condition, such as `WHERE budget_id = $1`.
    fn select(condition: &str) -> String {
        format!("SELECT {} FROM {} {condition}", Self::names(), Self::table().name)
    }
}
