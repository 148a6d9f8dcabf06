//! Gives an object that Kustomize rendered the positions of the file that it was written in.

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use celln_authz::Kind;

use crate::kustomize::relative_to_root;
use crate::node::{MapEntry, Node, Value};
use crate::source::{Source, Span};
use crate::yaml;

const ORIGIN: &str = "config.kubernetes.io/origin";

/// The objects as they were written before Kustomize read them. For each path and kind, this holds the file's
/// position among the sources and its objects.
#[derive(Default)]
pub struct Originals<'s>(HashMap<(PathBuf, Kind), (usize, ByName<'s>)>);

/// Objects by name, and then by namespace.
type ByName<'s> = HashMap<String, std::collections::BTreeMap<String, Node<'s>>>;

impl<'s> Originals<'s> {
    pub fn add(&mut self, path: &Path, file: usize, kind: Kind, object: Node<'s>) {
        let (_, objects) =
            self.0.entry((path.into(), kind)).or_insert_with(|| (file, ByName::new()));
        let name = metadata(&object, "name").into();
        let namespace = metadata(&object, "namespace").into();
        objects.entry(name).or_default().insert(namespace, object);
    }

    /// Gives a rendered object the positions of its original, and returns the file that they are in. Returns `None`
    /// for a generated or remote object, which has no original.
    pub fn place(&self, kind: Kind, object: &mut Node<'s>) -> Option<usize> {
        let (file, objects) = self.0.get(&(take_origin(object)?, kind))?;
        let name = metadata(object, "name");
        // Kustomize may have added a prefix or a suffix, or have replaced the name of a Namespace.
        let namesakes = objects.get(name).or_else(|| {
            let likeness =
                |written: &&String| (name.contains(*written), written.len(), (*written).clone());
            objects.get(objects.keys().max_by_key(likeness)?)
        })?;
        let written = namesakes.get(metadata(object, "namespace")).or(namesakes.values().next())?;
        *object = with_positions(object, Some(written), &written.span);
        Some(*file)
    }
}

fn metadata<'n>(object: &'n Node<'_>, field: &str) -> &'n str {
    object.get("metadata").and_then(|metadata| metadata.get(field)?.text()).unwrap_or_default()
}

/// Removes the annotation that says which file an object came from, and returns that file's path. The annotation is
/// there only because the wrapper asked for it, and the cluster would never see it.
fn take_origin(object: &mut Node<'_>) -> Option<PathBuf> {
    let mut metadata = object.get("metadata")?.clone();
    let mut annotations = metadata.get("annotations")?.clone();
    let origin = Source::new(String::new(), annotations.get(ORIGIN)?.text()?.into());
    annotations.retain(|key| key != ORIGIN);
    if annotations.entries().is_empty() {
        metadata.retain(|key| key != "annotations");
    } else {
        metadata.set("annotations", annotations.value);
    }
    object.set("metadata", metadata.value);
    let origin = yaml::parse(&origin, &mut yaml::LimitUsage::default()).ok()?.pop()?;
    Some(relative_to_root(Path::new(origin.get("path")?.text()?)))
}

/// Copies a rendered node with the spans of the written one. A value that a patch added or changed counts as not
/// written, so a finding points at its parent.
fn with_positions<'s>(rendered: &Node<'s>, written: Option<&Node<'s>>, parent: &Span) -> Node<'s> {
    let span = written.map_or(parent.start..parent.start + 1, |written| written.span.clone());
    let value = match &rendered.value {
        Value::List(items) => {
            let item = |(index, item)| {
                with_positions(item, written.and_then(|list| list.items().get(index)), &span)
            };
            Value::List(items.iter().enumerate().map(item).collect())
        }
        Value::Map(entries) => {
            let entry = |entry: &MapEntry<'s>| {
                let is_kept = |written: &&MapEntry<'s>| {
                    matches!(entry.node.value, Value::List(_) | Value::Map(_))
                        || entry.node.to_json() == written.node.to_json()
                };
                let written = written.and_then(|map| map.entry(&entry.key)).filter(is_kept);
                MapEntry {
                    key_span: written.map_or(0..0, |written| written.key_span.clone()),
                    node: with_positions(&entry.node, written.map(|written| &written.node), &span),
                    ..entry.clone()
                }
            };
            Value::Map(entries.iter().map(entry).collect())
        }
        scalar => scalar.clone(),
    };
    Node { value, span }
}
