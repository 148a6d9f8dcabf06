//! An untyped document that remembers where each value was written.

use std::borrow::Cow;
use std::sync::Arc;

use serde::ser::{Serialize, Serializer};

use crate::source::Span;

/// A value and the span where it was written. It is cheap to clone, so that an alias shares its anchor's children.
#[derive(Clone)]
pub struct Node<'s> {
    pub value: Value<'s>,
    pub span: Span,
}

#[derive(Clone)]
pub enum Value<'s> {
    Null,
    Bool(bool),
    Integer(i64),
    Real(f64),
    Text(Cow<'s, str>),
    /// A value that JSON cannot write: infinity, not-a-number or binary data.
    NotJson,
    List(Arc<[Node<'s>]>),
    /// A map's entries, sorted by key and with no key repeated.
    Map(Arc<[MapEntry<'s>]>),
}

#[derive(Clone)]
pub struct MapEntry<'s> {
    pub key: Cow<'s, str>,
    pub key_span: Span,
    /// Whether kubectl would read the key as a boolean or a number, and write it back with another spelling.
    pub is_respelt: bool,
    pub node: Node<'s>,
}

impl<'s> Node<'s> {
    pub fn entries(&self) -> &[MapEntry<'s>] {
        if let Value::Map(entries) = &self.value { entries } else { &[] }
    }

    pub fn items(&self) -> &[Self] {
        if let Value::List(items) = &self.value { items } else { &[] }
    }

    pub fn entry(&self, key: &str) -> Option<&MapEntry<'s>> {
        let entries = self.entries();
        entries
            .binary_search_by(|entry| (*entry.key).cmp(key))
            .ok()
            .and_then(|index| entries.get(index))
    }

    /// Returns a member of a map. A null counts as absent, as it does for the API server.
    pub fn get(&self, key: &str) -> Option<&Self> {
        self.entry(key).map(|entry| &entry.node).filter(|node| !matches!(node.value, Value::Null))
    }

    pub fn text(&self) -> Option<&str> {
        if let Value::Text(text) = &self.value { Some(text) } else { None }
    }

    pub fn is_map(&self) -> bool {
        matches!(self.value, Value::Map(_))
    }

    /// Sets a member of a map. A new member gets an empty span, because it was not written in the file.
    #[expect(
        clippy::indexing_slicing,
        reason = "A successful binary search returns the index of an entry."
    )]
    pub fn set(&mut self, key: &'static str, value: Value<'s>) {
        let mut entries = self.entries().to_vec();
        match entries.binary_search_by(|entry| (*entry.key).cmp(key)) {
            Ok(index) => entries[index].node.value = value,
            Err(index) => {
                let node = Self { value, span: 0..0 };
                entries.insert(
                    index,
                    MapEntry { key: key.into(), key_span: 0..0, is_respelt: false, node },
                );
            }
        }
        self.value = Value::Map(entries.into());
    }

    pub fn retain(&mut self, keep: impl Fn(&str) -> bool) {
        if !self.entries().iter().all(|entry| keep(&entry.key)) {
            self.value = Value::Map(
                self.entries().iter().filter(|entry| keep(&entry.key)).cloned().collect(),
            );
        }
    }

    /// Returns the span to point at for a JSON Pointer: a scalar's value, a collection's key, or else the nearest
    /// parent that was written.
    pub fn locate(&self, path: &str, text: &str) -> Span {
        let mut node = self;
        let mut span = self.span.start..self.span.start + 1;
        for step in path.split('/').skip(1) {
            let (child, key_span) = match &node.value {
                Value::List(items) => {
                    match step.parse().ok().and_then(|index: usize| items.get(index)) {
                        Some(item) => (item, &item.span),
                        None => break,
                    }
                }
                _ => match node.entry(&step.replace("~1", "/").replace("~0", "~")) {
                    Some(entry) if !entry.key_span.is_empty() => (&entry.node, &entry.key_span),
                    _ => break,
                },
            };
            let is_scalar = !matches!(child.value, Value::Null | Value::List(_) | Value::Map(_));
            let follows_key = text
                .get(key_span.start..child.span.start)
                .is_some_and(|gap| !gap.contains(['\n', '\r']));
            span = if is_scalar && follows_key { &child.span } else { key_span }.clone();
            node = child;
        }
        span
    }

    /// Returns the node at a JSON Pointer, if it was written.
    pub fn at(&self, path: &str) -> Option<&Self> {
        path.split('/').skip(1).try_fold(self, |node, step| match &node.value {
            Value::List(items) => items.get(step.parse::<usize>().ok()?),
            _ => node.entry(&step.replace("~1", "/").replace("~0", "~")).map(|entry| &entry.node),
        })
    }

    /// Converts the node to a JSON value, and keeps its null members.
    #[expect(
        clippy::expect_used,
        reason = "Serialising fails only for a map key that is not a string, and every key here is one."
    )]
    pub fn to_value(&self) -> serde_json::Value {
        serde_json::to_value(Json { node: self, keeps_nulls: true }).expect("every key is a string")
    }

    /// Writes the node as the JSON that the API server would store, which has most null members dropped.
    #[expect(
        clippy::expect_used,
        reason = "Serialising fails only for a map key that is not a string, and every key here is one."
    )]
    pub fn to_json(&self) -> Vec<u8> {
        serde_json::to_vec(&Json { node: self, keeps_nulls: false }).expect("every key is a string")
    }
}

/// A serialiser that drops null members, as the API server does, except in maps whose keys the user chooses.
struct Json<'n, 's> {
    node: &'n Node<'s>,
    keeps_nulls: bool,
}

impl Serialize for Json<'_, '_> {
    fn serialize<S: Serializer>(&self, out: S) -> Result<S::Ok, S::Error> {
        let keeps_nulls = self.keeps_nulls;
        match &self.node.value {
            Value::Null | Value::NotJson => out.serialize_unit(),
            Value::Bool(flag) => out.serialize_bool(*flag),
            Value::Integer(number) => out.serialize_i64(*number),
            Value::Real(number) => out.serialize_f64(*number),
            Value::Text(text) => out.serialize_str(text),
            Value::List(items) => {
                out.collect_seq(items.iter().map(|node| Json { node, keeps_nulls }))
            }
            Value::Map(entries) => {
                let kept = entries
                    .iter()
                    .filter(|entry| keeps_nulls || !matches!(entry.node.value, Value::Null));
                out.collect_map(kept.map(|MapEntry { key, node, .. }| {
                    let is_free_form = matches!(&**key, "labels" | "matchLabels" | "parameters");
                    (key, Json { node, keeps_nulls: keeps_nulls || is_free_form })
                }))
            }
        }
    }
}
