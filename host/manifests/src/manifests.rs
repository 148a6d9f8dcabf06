//! The objects of all the files. Each object is kept once, however the files are ordered or split.

use std::collections::{BTreeMap, HashMap};
use std::sync::OnceLock;

use celln_authz::{Cluster, Dialect, Expectation, Form, Kind, Mistake, ObjectKey, Place};

use crate::documents::FileObjects;
use crate::node::{Node, Value};
use crate::object::{Object, StandIn};
use crate::originals::Originals;
use crate::source::Role;
use crate::{InputError, OwnDocument, Position, Sources, mentions, yaml};

/// The settings that say how to fill in what a manifest leaves out.
pub struct Options {
    /// The namespace for a namespaced object that names none.
    pub namespace: String,
    /// Whether to use no stand-in values. An object with no `uid` is then an error.
    pub exact: bool,
    /// The `uid` to use for a draft of an object that is already in a cluster, since applying the draft would keep
    /// it.
    pub uids: BTreeMap<ObjectKey, String>,
}

impl Options {
    /// Returns the options for objects that come from a cluster, for which nothing is made up.
    pub fn exact() -> Self {
        Self { exact: true, ..Self::drafts("default") }
    }

    /// Returns the options for drafts, which get stand-in identities, and this namespace if they name none.
    pub fn drafts(namespace: &str) -> Self {
        Self { namespace: namespace.into(), exact: false, uids: BTreeMap::new() }
    }
}

/// The objects in some [`Sources`], each with the place where it was written.
pub struct Manifests<'s> {
    pub(crate) files: Vec<FileObjects<'s>>,
    objects: BTreeMap<ObjectKey, LoadedObject<'s>>,
    namespaces: OnceLock<HashMap<(Kind, String), String>>,
}

/// An object, and the position in `files` of the file that it was written in.
struct LoadedObject<'s> {
    file: usize,
    object: Object<'s>,
}

impl<'s> Manifests<'s> {
    /// Parses the files, and fills in what the API server would.
    ///
    /// # Errors
    /// Fails if a file is not valid YAML or JSON or is over a limit, if a document that may be ours is misspelt,
    /// malformed or defined twice with different content, or if `options.exact` is set and an object has no `uid`.
    pub fn load(sources: &'s Sources, options: &Options) -> Result<Self, InputError> {
        let mut manifests =
            Self { files: Vec::new(), objects: BTreeMap::new(), namespaces: OnceLock::new() };
        let mut usage = yaml::LimitUsage::default();
        let mut originals = Originals::default();
        for (file, source) in sources.files.iter().enumerate() {
            let mut picked = match yaml::parse(source, &mut usage) {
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
                let object = Object::new(kind, node, manifests.file(file), options)?;
                manifests.add(LoadedObject { file, object }, options)?;
            }
        }
        Ok(manifests)
    }

    /// Checks that the policies are unambiguous under a dialect.
    ///
    /// # Errors
    /// Fails under `sympozium-0.12` if a policy has `routes:` with no value, which could mean every model or none.
    pub fn check_dialect(&self, dialect: Dialect) -> Result<(), InputError> {
        let is_ambiguous = |loaded: &&LoadedObject<'_>| {
            loaded
                .object
                .node
                .at("/spec/routes")
                .is_some_and(|routes| matches!(routes.value, Value::Null))
        };
        let mut policies = self
            .objects
            .values()
            .filter(|loaded| loaded.object.key.kind == Kind::CellnExecutionPolicy);
        let Some(loaded) = policies.find(is_ambiguous).filter(|_| dialect == Dialect::Sympozium012)
        else {
            return Ok(());
        };
        Err(InputError::new(
            format!(
                "`spec.routes` of {} has no value, which the cluster would read as any model",
                loaded.object.key
            ),
            "write `routes: []` to allow no model, or remove the line to allow any",
        )
        .at(self.position(loaded, "/spec/routes"), "ambiguous"))
    }

    /// Returns the objects as a whole cluster for the component, in which nothing else exists.
    pub fn cluster(&self) -> Cluster {
        let secrets = self.objects.values().filter(|loaded| loaded.object.key.kind == Kind::Secret);
        Cluster::complete(
            self.documents().map(|loaded| loaded.object.node.to_json()).collect(),
            secrets.map(|loaded| loaded.object.as_secret()).collect(),
        )
    }

    /// Returns each object's key and JSON. A Secret's JSON holds its data, so it must never be shown.
    pub fn objects(&self) -> impl Iterator<Item = (&ObjectKey, Vec<u8>)> {
        self.objects.iter().map(|(key, loaded)| (key, loaded.object.node.to_json()))
    }

    /// Returns the JSON of an object. A Secret is never returned.
    pub fn json(&self, key: &ObjectKey) -> Option<Vec<u8>> {
        self.objects
            .get(key)
            .filter(|_| key.kind != Kind::Secret)
            .map(|loaded| loaded.object.node.to_json())
    }

    /// Returns the value at a JSON Pointer in an object. It is null if there is none, or if the object is a Secret.
    pub fn value(&self, key: &ObjectKey, path: &str) -> serde_json::Value {
        let object = self.objects.get(key).filter(|_| key.kind != Kind::Secret);
        object
            .and_then(|loaded| loaded.object.node.at(path))
            .map(Node::to_value)
            .unwrap_or_default()
    }

    /// Returns the length of the list at a JSON Pointer in an object, or 0 if there is no list.
    pub fn length(&self, key: &ObjectKey, path: &str) -> usize {
        self.objects
            .get(key)
            .and_then(|loaded| loaded.object.node.at(path))
            .map_or(0, |list| list.items().len())
    }

    /// Returns the `uid` of each object that has a real one, and not a stand-in.
    pub fn written_uids(&self) -> BTreeMap<ObjectKey, String> {
        let written = self
            .objects
            .values()
            .map(|loaded| &loaded.object)
            .filter(|object| object.stand_ins.iter().all(|made_up| made_up.field != "uid"));
        written
            .filter_map(|object| {
                Some((object.key.clone(), object.node.at("/metadata/uid")?.text()?.into()))
            })
            .collect()
    }

    /// Returns the documents that hold test cases and invariants.
    pub fn test_files(&self) -> impl Iterator<Item = OwnDocument<'_>> {
        self.files
            .iter()
            .flat_map(|file| file.tests.iter().map(move |node| OwnDocument { file, node }))
    }

    /// Returns the keys of the objects of one kind, sorted by namespace and name.
    pub fn keys(&self, kind: Kind) -> impl Iterator<Item = &ObjectKey> {
        let from = self.objects.range(ObjectKey::new(kind, "", "")..);
        from.map(|(key, _)| key).take_while(move |key| key.kind == kind)
    }

    /// Returns the first namespace, in sorted order, that has an object of this kind and name.
    pub fn namespace_of(&self, kind: Kind, name: &str) -> Option<&str> {
        let namespaces = self.namespaces.get_or_init(|| {
            let keys = self.objects.keys().rev();
            keys.map(|key| ((key.kind, key.name.clone()), key.namespace.clone())).collect()
        });
        namespaces.get(&(kind, name.into())).map(String::as_str)
    }

    /// Returns the values that were made up for an object.
    pub fn stand_ins(&self, key: &ObjectKey) -> &[StandIn] {
        self.objects.get(key).map_or(&[], |loaded| &loaded.object.stand_ins)
    }

    /// Returns an object's `metadata.generateName`, if it has one.
    pub fn generate_name(&self, key: &ObjectKey) -> Option<&str> {
        self.objects.get(key)?.object.generate_name.as_deref()
    }

    /// Returns the names of the files that were passed over because they hold no Kubernetes object.
    pub fn foreign_files(&self) -> impl Iterator<Item = &str> {
        self.files.iter().filter(|file| file.is_foreign).map(|file| file.source.name.as_str())
    }

    /// Returns the position of a field, or of its nearest parent if the field was not written.
    pub fn locate(&self, place: &Place) -> Option<Position> {
        Some(self.position(self.objects.get(&place.object)?, &place.path))
    }

    /// Returns only the file and the line of the position that [`Self::locate`] would give.
    pub fn line(&self, place: &Place) -> Option<(&str, usize)> {
        let loaded = self.objects.get(&place.object)?;
        let source = self.file(loaded.file).source;
        Some((
            &source.name,
            source.line(loaded.object.node.locate(&place.path, &source.text).start),
        ))
    }

    /// Turns a mistake that the component found in [`Self::cluster`] into an error that points into the files.
    pub fn explain(&self, mistake: &Mistake) -> InputError {
        let index = mistake.index.filter(|_| mistake.argument == "objects");
        let Some(loaded) = index.and_then(|index| self.documents().nth(index as usize)) else {
            return InputError::new(mistake.message(), "evaluate fewer or smaller objects at once");
        };
        let position = self.position(loaded, &mistake.path);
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
        // An alias can bring a Secret's value here, so the value is hidden whenever the line does not show it.
        let is_private =
            position.excerpt.as_ref().is_none_or(|excerpt| excerpt.marked.starts_with(['*', '.']));
        let mistake =
            Mistake { found: mistake.found.clone().filter(|_| !is_private), ..mistake.clone() };
        InputError::new(mistake.message_about(&loaded.object.key.to_string()), help)
            .at(position, "")
    }

    fn documents(&self) -> impl Iterator<Item = &LoadedObject<'s>> {
        self.objects.values().filter(|loaded| loaded.object.key.kind != Kind::Secret)
    }

    fn add(&mut self, loaded: LoadedObject<'s>, options: &Options) -> Result<(), InputError> {
        let Some(earlier) = self.objects.get(&loaded.object.key) else {
            self.objects.insert(loaded.object.key.clone(), loaded);
            return Ok(());
        };
        // Only the gateway reads a Secret's data, and it loads with `exact`. Otherwise two copies of a Secret are the
        // same if their identities are.
        let is_same_secret = loaded.object.key.kind == Kind::Secret
            && !options.exact
            && earlier.object.as_secret() == loaded.object.as_secret();
        if is_same_secret || earlier.object.node.to_json() == loaded.object.node.to_json() {
            return Ok(());
        }
        Err(InputError::new(
            format!("{} is defined twice, with different content", loaded.object.key),
            "keep one of them, or rename one",
        )
        .at(self.position(&loaded, "/metadata/name"), "again here")
        .at(self.position(earlier, "/metadata/name"), "first here"))
    }

    #[expect(
        clippy::indexing_slicing,
        reason = "An object is loaded only after its file has been added."
    )]
    fn file(&self, position: usize) -> &FileObjects<'s> {
        &self.files[position]
    }

    fn position(&self, loaded: &LoadedObject<'s>, path: &str) -> Position {
        let file = self.file(loaded.file);
        let path = if path.is_empty() { "/metadata/name" } else { path };
        file.position(&loaded.object.node.locate(path, &file.source.text))
    }
}
