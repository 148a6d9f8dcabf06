//! The rows that an operation asks for, and its view of them.
//!
//! A row that looked absent only because nobody asked for it could let work run twice. So touching a row that was not
//! requested panics, and so does writing without a lock. Nothing in that batch is then committed.

use std::collections::BTreeMap;
use std::mem;

use anyhow::{Result, bail};

use crate::columns::Cell;
use crate::table::{Key, Row, Table};

/// The rows that an operation will look at, and the locks that it needs to change them.
#[derive(Default)]
pub struct RowRequest {
    /// The table name and key of each requested row.
    pub(crate) rows: Vec<(&'static str, Key)>,
    pub(crate) locks: Vec<Key>,
}

impl RowRequest {
    /// Adds the row of `R`'s table that has this key. The row need not exist.
    ///
    /// # Panics
    /// The key does not have one part for each of the table's key columns.
    pub fn row<R: Row>(mut self, key: Key) -> Self {
        let table = R::table();
        assert_eq!(key.len(), table.key_length, "a key of {} has the wrong length", table.name);
        self.rows.push((table.name, key));
        self
    }

    /// Adds a lock, which is only a name. Operations that could create the same row must take the same lock.
    pub fn lock(mut self, name: Key) -> Self {
        self.locks.push(name);
        self
    }

    pub(crate) fn keys_in(&self, table: &Table) -> impl Iterator<Item = &Key> {
        self.rows.iter().filter(|(name, _)| *name == table.name).map(|(_, key)| key)
    }
}

/// The rows of one table that a batch has read.
pub struct Loaded<R> {
    rows: BTreeMap<Key, (R, Status)>,
    /// Rows that exist and cannot be read, each with the cause.
    unreadable: BTreeMap<Key, String>,
    /// The keys that the running operation requested, in sorted order.
    visible: Vec<Key>,
    may_write: bool,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Status {
    Stored,
    Changed,
    New,
}

impl<R> Default for Loaded<R> {
    fn default() -> Self {
        Self {
            rows: BTreeMap::new(),
            unreadable: BTreeMap::new(),
            visible: Vec::new(),
            may_write: false,
        }
    }
}

impl<R: Row> Loaded<R> {
    /// Returns the row that has this key, if it exists.
    ///
    /// # Panics
    /// The operation did not request the row.
    pub fn get(&self, key: &Key) -> Option<&R> {
        self.check_visible(key);
        self.rows.get(key).map(|(row, _)| row)
    }

    /// Adds the row, or replaces the one that has its key.
    ///
    /// # Panics
    /// The operation did not request the row, or holds no lock.
    pub fn put(&mut self, row: R) {
        let key = key_of(&row);
        self.check_writable(&key);
        let status = match self.rows.get(&key) {
            None | Some((_, Status::New)) => Status::New,
            Some(_) => Status::Changed,
        };
        self.rows.insert(key, (row, status));
    }

    /// Changes the row that has this key, or does nothing if there is no such row.
    ///
    /// # Panics
    /// The operation did not request the row or holds no lock, or `change` alters the row's key.
    pub fn change(&mut self, key: &Key, change: impl FnOnce(&mut R)) {
        self.check_writable(key);
        if let Some((row, status)) = self.rows.get_mut(key) {
            change(row);
            assert!(key_of(row) == *key, "the key of a row of {} was changed", R::table().name);
            if *status == Status::Stored {
                *status = Status::Changed;
            }
        }
    }

    fn check_visible(&self, key: &Key) {
        let table = R::table().name;
        assert!(self.visible.binary_search(key).is_ok(), "a row of {table} was not asked for");
    }

    fn check_writable(&self, key: &Key) {
        self.check_visible(key);
        assert!(self.may_write, "a row of {} was written with no lock", R::table().name);
    }
}

fn cells_of<R: Row>(row: &R) -> Vec<Cell<'_>> {
    let mut cells = Vec::with_capacity(R::table().columns.len());
    row.write(&mut cells);
    cells
}

fn key_of<R: Row>(row: &R) -> Key {
    R::table().key_of(&cells_of(row))
}

/// A [`Loaded`] of any table, in the form that the SQLite and PostgreSQL code works with.
pub trait AnyLoaded: Send {
    /// Returns the table that the rows belong to.
    fn table(&self) -> &'static Table;

    /// Adds a row that was read.
    fn add(&mut self, cells: Vec<Cell<'static>>);

    /// Makes visible only the rows that the next operation requested, and takes their keys out of `request`.
    ///
    /// # Errors
    /// One of those rows exists but cannot be read.
    fn show(&mut self, request: &mut RowRequest) -> Result<()>;

    /// Returns the cells of each row that has this status.
    fn rows_with_status(&self, status: Status) -> Vec<Vec<Cell<'_>>>;
}

impl<R: Row> AnyLoaded for Loaded<R> {
    fn table(&self) -> &'static Table {
        R::table()
    }

    fn add(&mut self, cells: Vec<Cell<'static>>) {
        let key = R::table().key_of(&cells);
        match R::read(&mut cells.into_iter().peekable()) {
            Ok(row) => drop(self.rows.insert(key, (row, Status::Stored))),
            Err(error) => drop(self.unreadable.insert(key, format!("{error:#}"))),
        }
    }

    fn show(&mut self, request: &mut RowRequest) -> Result<()> {
        let table = R::table().name;
        let own = request.rows.iter_mut().filter(|(name, _)| *name == table);
        self.visible = own.map(|(_, key)| mem::take(key)).collect();
        self.visible.sort_unstable();
        self.may_write = !request.locks.is_empty();
        if let Some(cause) = self.visible.iter().find_map(|key| self.unreadable.get(key)) {
            bail!("a row of {table} cannot be read: {cause}");
        }
        Ok(())
    }

    fn rows_with_status(&self, status: Status) -> Vec<Vec<Cell<'_>>> {
        let rows = self.rows.values().filter(|(_, own)| *own == status);
        rows.map(|(row, _)| cells_of(row)).collect()
    }
}
