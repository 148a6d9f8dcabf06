//! The objects of all the files: each once, whatever their order or split.

use std::collections::btree_map::Entry;
use std::collections::{BTreeMap, HashMap};
use std::sync::OnceLock;

use celln_authz::{Cluster, Dialect, Expectation, Form, Kind, Mistake, ObjectKey, Place};

use crate::documents::FileObjects;
use crate::node::{Node, Value};
use crate::object::{Object, StandIn};
use crate::originals::Originals;
use crate::source::Role;
use crate::{InputError, OwnDocument, Position, Sources, mentions, yaml};

pub struct Options {
    /// For a namespaced object that names none.
    pub namespace: String,
    /// Make nothing up: an object with no `uid` is a problem.
    pub exact: bool,
    /// For a draft of an object that is in a cluster, where applying it would keep that `uid`.
    pub uids: BTreeMap<ObjectKey, String>,
}

impl Options {
    pub fn exact() -> Self {
        Self { exact: true, ..Self::drafts("default") }
    }

    pub fn drafts(namespace: &str) -> Self {
        Self { namespace: namespace.into(), exact: false, uids: BTreeMap::new() }
    }
}

pub struct Manifests<'s> {
    pub(crate) files: Vec<FileObjects<'s>>,
    objects: BTreeMap<ObjectKey, Placed<'s>>,
    namespaces: OnceLock<HashMap<(Kind, String), String>>,
}

struct Placed<'s> {
    file: usize,
    object: Object<'s>,
}

impl<'s> Manifests<'s> {
    pub fn load(sources: &'s Sources, options: &Options) -> Result<Self, InputError> {
        let mut manifests =
            Self { files: Vec::new(), objects: BTreeMap::new(), namespaces: OnceLock::new() };
        let (mut spent, mut originals) = (yaml::Spent::default(), Originals::default());
        for (file, source) in sources.files.iter().enumerate() {
            let mut picked = match yaml::parse(source, &mut spent) {
                Err(_)
                    if source.role == Role::Found && mentions::only_other_tools(&source.text) =>
                {
                    FileObjects {
                        is_foreign: true,
                        ..FileObjects::from_documents(source, Vec::new())?
                    }
                }
                documents => FileObjects::from_documents(source, documents?)?,
            };
            if source.role == Role::Rendered {
                (picked.tests, picked.quotas) = Default::default();
            }
            let objects = std::mem::take(&mut picked.objects);
            manifests.files.push(picked);
            for (kind, mut node) in objects {
                let file = match &source.role {
                    Role::Original(path) => {
                        originals.add(path, file, kind, node);
                        continue;
                    }
                    Role::Rendered => originals.place(kind, &mut node).unwrap_or(file),
                    Role::Manifest | Role::Found => file,
                };
                let object = Object::new(kind, node, &manifests.files[file], options)?;
                manifests.add(Placed { file, object }, options)?;
            }
        }
        Ok(manifests)
    }

    /// Under `sympozium-0.12`, a policy's `routes:` with no value could mean every model or none.
    pub fn check_dialect(&self, dialect: Dialect) -> Result<(), InputError> {
        let is_ambiguous = |placed: &&Placed<'_>| {
            placed
                .object
                .node
                .at("/spec/routes")
                .is_some_and(|routes| matches!(routes.value, Value::Null))
        };
        let mut policies = self.keys(Kind::CellnExecutionPolicy).map(|key| &self.objects[key]);
        let Some(placed) = policies.find(is_ambiguous).filter(|_| dialect == Dialect::Sympozium012)
        else {
            return Ok(());
        };
        Err(InputError::new(
            format!(
                "`spec.routes` of {} has no value, which the cluster would read as any model",
                placed.object.key
            ),
            "write `routes: []` to allow no model, or remove the line to allow any",
        )
        .at(self.position(placed, "/spec/routes"), "ambiguous"))
    }

    /// Every object, as the component takes it. What is not in it does not exist.
    pub fn cluster(&self) -> Cluster {
        let secrets = self.objects.values().filter(|placed| placed.object.key.kind == Kind::Secret);
        Cluster::complete(
            self.documents().map(|placed| placed.object.node.to_json()).collect(),
            secrets.map(|placed| placed.object.as_secret()).collect(),
        )
    }

    /// Each object's JSON. A Secret's holds its data, so it must never be shown.
    pub fn objects(&self) -> impl Iterator<Item = (&ObjectKey, Vec<u8>)> {
        self.objects.iter().map(|(key, placed)| (key, placed.object.node.to_json()))
    }

    /// The JSON of an object other than a Secret.
    pub fn json(&self, key: &ObjectKey) -> Option<Vec<u8>> {
        self.objects
            .get(key)
            .filter(|_| key.kind != Kind::Secret)
            .map(|placed| placed.object.node.to_json())
    }

    /// The value at a JSON Pointer in an object other than a Secret; null if there is none.
    pub fn value(&self, key: &ObjectKey, path: &str) -> serde_json::Value {
        let object = self.objects.get(key).filter(|_| key.kind != Kind::Secret);
        object
            .and_then(|placed| placed.object.node.at(path))
            .map(Node::to_value)
            .unwrap_or_default()
    }

    /// Of the list at a JSON Pointer in an object.
    pub fn length(&self, key: &ObjectKey, path: &str) -> usize {
        self.objects
            .get(key)
            .and_then(|placed| placed.object.node.at(path))
            .map_or(0, |list| list.items().len())
    }

    /// The `uid` of each object that was written with one.
    pub fn written_uids(&self) -> BTreeMap<ObjectKey, String> {
        let written = self
            .objects
            .values()
            .map(|placed| &placed.object)
            .filter(|object| object.stand_ins.iter().all(|made_up| made_up.field != "uid"));
        written
            .filter_map(|object| {
                Some((object.key.clone(), object.node.at("/metadata/uid")?.text()?.into()))
            })
            .collect()
    }

    pub fn test_files(&self) -> impl Iterator<Item = OwnDocument<'_>> {
        self.files
            .iter()
            .flat_map(|file| file.tests.iter().map(move |node| OwnDocument { file, node }))
    }

    /// Sorted by namespace and name.
    pub fn keys(&self, kind: Kind) -> impl Iterator<Item = &ObjectKey> {
        let from = self.objects.range(ObjectKey::new(kind, "", "")..);
        from.map(|(key, _)| key).take_while(move |key| key.kind == kind)
    }

    /// The first namespace that has an object of this kind and name.
    pub fn namespace_of(&self, kind: Kind, name: &str) -> Option<&str> {
        let namespaces = self.namespaces.get_or_init(|| {
            let keys = self.objects.keys().rev();
            keys.map(|key| ((key.kind, key.name.clone()), key.namespace.clone())).collect()
        });
        namespaces.get(&(kind, name.into())).map(String::as_str)
    }

    pub fn stand_ins(&self, key: &ObjectKey) -> &[StandIn] {
        self.objects.get(key).map_or(&[], |placed| &placed.object.stand_ins)
    }

    pub fn generate_name(&self, key: &ObjectKey) -> Option<&str> {
        self.objects.get(key)?.object.generate_name.as_deref()
    }

    /// The files that were passed over because they hold no Kubernetes object.
    pub fn foreign_files(&self) -> impl Iterator<Item = &str> {
        self.files.iter().filter(|file| file.is_foreign).map(|file| file.source.name.as_str())
    }

    /// Where a field was written, or else its nearest parent.
    pub fn locate(&self, place: &Place) -> Option<Position> {
        Some(self.position(self.objects.get(&place.object)?, &place.path))
    }

    /// Likewise, but only the file and the line.
    pub fn line(&self, place: &Place) -> Option<(&str, usize)> {
        let placed = self.objects.get(&place.object)?;
        let source = self.files[placed.file].source;
        Some((
            &source.name,
            source.line(placed.object.node.locate(&place.path, &source.text).start),
        ))
    }

    /// The component's complaint about [`Self::cluster`], placed in the files.
    pub fn explain(&self, mistake: &Mistake) -> InputError {
        let index = mistake.index.filter(|_| mistake.argument == "objects");
        let Some(placed) = index.and_then(|index| self.documents().nth(index as usize)) else {
            return InputError::new(mistake.message(), "evaluate fewer or smaller objects at once");
        };
        let position = self.position(placed, &mistake.path);
        let is_scalar = mistake.found.as_ref().is_some_and(|found| !found.starts_with(['[', '{']));
        let help = match (&mistake.expected, &position.excerpt) {
            _ if mistake.path == "/spec/timeout" => {
                "write a duration with its unit, such as `90s`".into()
            }
            (Expectation::Form(Form::JsonString), Some(excerpt)) if is_scalar => {
                format!(
                    "kubectl reads this as another type, and the cluster would refuse it. Put it in quotes: \"{}\"",
                    celln_authz::Escaped(&excerpt.marked)
                )
            }
            (Expectation::Form(Form::JsonString), _) if is_scalar || mistake.found.is_none() => {
                "put the value in quotes".into()
            }
            (expected, _) => format!("make it {expected}: the cluster would refuse it as it is"),
        };
        // An alias can bring a Secret's value here, and then its line is not shown either.
        let is_private =
            position.excerpt.as_ref().is_none_or(|excerpt| excerpt.marked.starts_with(['*', '.']));
        let mistake =
            Mistake { found: mistake.found.clone().filter(|_| !is_private), ..mistake.clone() };
        InputError::new(mistake.message_about(&placed.object.key.to_string()), help)
            .at(position, "")
    }

    fn documents(&self) -> impl Iterator<Item = &Placed<'s>> {
        self.objects.values().filter(|placed| placed.object.key.kind != Kind::Secret)
    }

    fn add(&mut self, placed: Placed<'s>, options: &Options) -> Result<(), InputError> {
        if let Entry::Vacant(free) = self.objects.entry(placed.object.key.clone()) {
            free.insert(placed);
            return Ok(());
        }
        let earlier = &self.objects[&placed.object.key];
        // Only the gateway, which loads exactly, reads a Secret's data.
        let is_same_secret = placed.object.key.kind == Kind::Secret
            && !options.exact
            && earlier.object.as_secret() == placed.object.as_secret();
        if is_same_secret || earlier.object.node.to_json() == placed.object.node.to_json() {
            return Ok(());
        }
        Err(InputError::new(
            format!("{} is defined twice, with different content", placed.object.key),
            "keep one of them, or rename one",
        )
        .at(self.position(&placed, "/metadata/name"), "again here")
        .at(self.position(earlier, "/metadata/name"), "first here"))
    }

    fn position(&self, placed: &Placed<'s>, path: &str) -> Position {
        let file = &self.files[placed.file];
        let path = if path.is_empty() { "/metadata/name" } else { path };
        file.position(&placed.object.node.locate(path, &file.source.text))
    }
}
