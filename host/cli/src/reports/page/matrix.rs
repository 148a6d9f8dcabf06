//! Groups the namespaces whose rows are identical, and writes each distinct cell and text once.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::hash::Hash;

use celln_authz::Escaped;
use serde::Serialize;
use serde_json::{Value, json};

use super::cells::{Cell, Column, Mark, Sheet};

/// A cell without its sources, which differ between namespaces that are allowed just the same.
#[derive(Clone, PartialEq, Eq, Hash, Serialize)]
struct Content {
    allowed: bool,
    summary: String,
    mark: Option<Mark>,
    /// The name and value of each fact, and its old value if that differs.
    facts: Vec<(String, String, Option<String>)>,
}

/// The numbers of the source lines behind one row, by cell and then by fact.
type Sources = Vec<Vec<Vec<usize>>>;

#[derive(Default)]
pub struct Matrix {
    contents: Numbering<Content>,
    source_lines: Numbering<String>,
    rows: Numbering<Vec<(Column, usize)>>,
    /// The namespaces of each row, each with its own sources.
    members: Vec<Vec<(String, Sources)>>,
}

impl Matrix {
    pub fn add(&mut self, namespace: &str, sheet: Sheet) {
        let mut row = Vec::new();
        let mut sources = Sources::new();
        for (column, Cell { is_allowed, summary, facts, mark }) in sheet.0 {
            let (facts, lines): (_, Vec<_>) = facts
                .into_iter()
                .map(|fact| ((fact.name, fact.value, fact.before), fact.sources))
                .unzip();
            let mut number_all = |lines: Vec<_>| {
                lines.into_iter().map(|line| self.source_lines.number(line)).collect()
            };
            sources.push(lines.into_iter().map(&mut number_all).collect());
            row.push((
                column,
                self.contents.number(Content { allowed: is_allowed, summary, mark, facts }),
            ));
        }
        let row = self.rows.number(row);
        let member = (Escaped(namespace).to_string(), sources);
        match self.members.get_mut(row) {
            Some(members) => members.push(member),
            // A new row gets the next number, so its members go at the end.
            None => self.members.push(vec![member]),
        }
    }

    pub fn row_count(&self) -> usize {
        self.rows.items.len()
    }

    /// Returns the matrix as JSON, in the shape that the type definitions in `page.js` describe.
    pub fn into_json(self) -> Value {
        let columns =
            BTreeSet::from_iter(self.rows.items.iter().flatten().map(|(column, _)| column));
        let position = BTreeMap::from_iter(columns.iter().zip(0_usize..));
        let rows = self.rows.items.iter().zip(self.members).map(|(cells, members)| {
            #[expect(
                clippy::indexing_slicing,
                reason = "`position` was built from the columns of these rows."
            )]
            let cells =
                Vec::from_iter(cells.iter().map(|(column, content)| [position[&column], *content]));
            json!({"cells": cells, "members": members})
        });
        json!({"columns": columns, "contents": self.contents.items, "sourceLines": self.source_lines.items, "rows": Value::from_iter(rows)})
    }
}

/// A list of distinct items, in which each new item gets the next number.
struct Numbering<T> {
    items: Vec<T>,
    numbers: HashMap<T, usize>,
}

impl<T> Default for Numbering<T> {
    fn default() -> Self {
        Self { items: Vec::new(), numbers: HashMap::new() }
    }
}

impl<T: Clone + Eq + Hash> Numbering<T> {
    fn number(&mut self, item: T) -> usize {
        *self.numbers.entry(item).or_insert_with_key(|item| {
            self.items.push(item.clone());
            self.items.len() - 1
        })
    }
}
