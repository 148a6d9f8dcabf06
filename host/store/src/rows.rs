//! The rows that a transaction asks for, and holds.

use std::collections::{BTreeMap, BTreeSet};

use serde::Deserialize;
use serde_json::Value;

use crate::{Row, Table};

/// The values of a table's key columns.
pub type Key = Vec<String>;

/// For each table, rows as JSON objects whose members are the columns.
pub type Records = Vec<Vec<Value>>;

/// The rows that some operations will look at.
#[derive(Default)]
pub struct Wanted {
    /// By table.
    pub(crate) keys: BTreeMap<&'static str, BTreeSet<Key>>,
    pub(crate) locks: BTreeSet<Key>,
}

impl Wanted {
    pub fn row<R: Row>(mut self, key: Key) -> Self {
        self.keys.entry(R::TABLE.name).or_default().insert(key);
        self
    }

    /// Every operation that writes a row must hold one lock that all its other writers hold too.
    pub fn lock(mut self, name: Key) -> Self {
        self.locks.insert(name);
        self
    }

    pub(crate) fn of(&self, table: &Table) -> impl Iterator<Item = &Key> {
        self.keys.get(table.name).into_iter().flatten()
    }

    pub(crate) fn absorb(&mut self, other: Self) {
        other
            .keys
            .into_iter()
            .for_each(|(table, keys)| self.keys.entry(table).or_default().extend(keys));
        self.locks.extend(other.locks);
    }
}

/// A table's wanted rows. One that was not asked for looks absent.
pub struct Loaded<R> {
    rows: BTreeMap<Key, R>,
    changed: BTreeSet<Key>,
}

impl<R: Row> Loaded<R> {
    pub fn get(&self, key: &Key) -> Option<&R> {
        self.rows.get(key)
    }

    pub fn put(&mut self, key: Key, row: R) {
        self.changed.insert(key.clone());
        self.rows.insert(key, row);
    }

    /// Does nothing if there is no such row.
    pub fn change(&mut self, key: Key, change: impl FnOnce(&mut R)) {
        if let Some(row) = self.rows.get_mut(&key) {
            change(row);
            self.changed.insert(key);
        }
    }

    #[doc(hidden)]
    pub fn read(records: Vec<Value>) -> serde_json::Result<Self> {
        let keyed = |record: Value| {
            let key = R::TABLE
                .key
                .iter()
                .map(|column| String::deserialize(&record[column]))
                .collect::<Result<_, _>>()?;
            Ok((key, serde_json::from_value(record)?))
        };
        Ok(Self {
            rows: records.into_iter().map(keyed).collect::<serde_json::Result<_>>()?,
            changed: BTreeSet::new(),
        })
    }

    #[doc(hidden)]
    pub fn changes(&self) -> serde_json::Result<Vec<Value>> {
        self.changed.iter().map(|key| serde_json::to_value(&self.rows[key])).collect()
    }
}
