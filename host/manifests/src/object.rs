//! One object as the API server would store it.

use celln_authz::{Escaped, Kind, ObjectKey, Secret};
use sha2::{Digest, Sha256};

use crate::documents::FileObjects;
use crate::node::{Node, Value};
use crate::{InputError, Options};

const TOP_LEVEL_KEYS: [&str; 5] = ["apiVersion", "kind", "metadata", "spec", "status"];
/// The metadata that can change a decision.
const USED_METADATA: [&str; 8] = [
    "name",
    "namespace",
    "uid",
    "generation",
    "deletionTimestamp",
    "labels",
    "annotations",
    "ownerReferences",
];
const OTHER_METADATA: [&str; 7] = [
    "generateName",
    "creationTimestamp",
    "deletionGracePeriodSeconds",
    "finalizers",
    "managedFields",
    "resourceVersion",
    "selfLink",
];

/// A value that only the cluster could give, made up so that a draft can be evaluated.
#[derive(Clone, Debug)]
pub struct StandIn {
    /// The name of the member of `metadata` that was made up.
    pub field: &'static str,
    /// The value that it was given.
    pub value: String,
}

/// Returns a UUID that depends only on the object's kind, namespace and name.
pub fn stand_in_uid(key: &ObjectKey) -> String {
    let hash =
        hex::encode(Sha256::digest(format!("{}\0{}\0{}", key.kind, key.namespace, key.name)));
    format!(
        "{}-{}-8{}-8{}-{}",
        &hash[..8],
        &hash[8..12],
        &hash[12..15],
        &hash[15..18],
        &hash[18..30]
    )
}

pub struct Object<'s> {
    pub key: ObjectKey,
    pub node: Node<'s>,
    pub stand_ins: Vec<StandIn>,
    pub generate_name: Option<String>,
}

impl<'s> Object<'s> {
    pub fn new(
        kind: Kind,
        node: Node<'s>,
        file: &FileObjects<'s>,
        options: &Options,
    ) -> Result<Self, InputError> {
        let reader = Reader { kind, node: &node, file };
        reader.check_keys()?;
        let mut metadata =
            node.get("metadata").cloned().unwrap_or(Node { value: Value::Null, span: 0..0 });
        let mut stand_ins = Vec::new();
        let mut make_up = |field, value: String| {
            stand_ins.push(StandIn { field, value: value.clone() });
            value
        };

        let generate_name = reader.metadata_text("generateName")?;
        let name = match (reader.metadata_text("name")?, generate_name) {
            (Some(name), _) => name.to_owned(),
            // The suffix comes from the content, so that two drafts with one prefix get two names, in any order.
            (None, Some(prefix)) => make_up(
                "name",
                format!("{prefix}{}", &hex::encode(Sha256::digest(node.to_json()))[..5]),
            ),
            (None, None) => {
                return Err(reader.input_error(
                    format!("this {kind} has no name"),
                    "set `metadata.name`",
                    "/metadata",
                ));
            }
        };
        let namespace =
            if kind.is_namespaced() { reader.metadata_text("namespace")? } else { None };
        let key = ObjectKey::new(kind, namespace.unwrap_or(&options.namespace), &name);
        let uid = match reader.metadata_text("uid")?.or(options.uids.get(&key).map(String::as_str))
        {
            Some(uid) => uid.to_owned(),
            None if options.exact => {
                let help = "take the objects from a cluster, with `kubectl get -o yaml`, or write one: `--exact` and the services use no stand-ins";
                return Err(reader.input_error(format!("{key} has no `uid`"), help, "/metadata"));
            }
            None => make_up("uid", stand_in_uid(&key)),
        };
        if !options.exact
            && metadata.get("generation").is_none()
            && !matches!(kind, Kind::Namespace | Kind::Secret)
        {
            make_up("generation", "1".into());
            metadata.set("generation", Value::Integer(1));
        }

        metadata.retain(|field| USED_METADATA.contains(&field));
        for (field, value) in [("name", name), ("namespace", key.namespace.clone()), ("uid", uid)] {
            metadata.set(field, Value::Text(value.into()));
        }
        let generate_name = generate_name.map(str::to_owned);
        let mut object = Self { key, node, stand_ins, generate_name };
        object.fill_defaults(metadata);
        Ok(object)
    }

    /// Sets what the API server sets in every object of the kind. These values are certain, so they are not
    /// stand-ins.
    fn fill_defaults(&mut self, mut metadata: Node<'s>) {
        let map_at = |node: &Node<'s>, key| match node.get(key) {
            None => Some(Node { value: Value::Null, span: 0..0 }),
            // A value that is not a map is left as it is, for the component to report.
            Some(other) => other.is_map().then(|| other.clone()),
        };
        if let (Kind::Namespace, Some(mut labels)) = (self.key.kind, map_at(&metadata, "labels")) {
            labels.set("kubernetes.io/metadata.name", Value::Text(self.key.name.clone().into()));
            metadata.set("labels", labels.value);
        }
        if let (Kind::AgentRun, Some(mut spec)) = (self.key.kind, map_at(&self.node, "spec")) {
            let defaults = [
                ("mode", Value::Text("task".into())),
                ("cleanup", Value::Text("delete".into())),
                ("useContext", Value::Bool(true)),
            ];
            for (field, default) in defaults {
                if spec.get(field).is_none() {
                    spec.set(field, default);
                }
            }
            self.node.set("spec", spec.value);
        }
        self.node.retain(|field| field != "status");
        self.node.set("metadata", metadata.value);
    }

    /// Returns the identity of a Secret, which is all that the resolver may know of it.
    pub fn as_secret(&self) -> Secret {
        let field = |name| self.node.get("metadata").and_then(|metadata| metadata.get(name));
        Secret {
            namespace: self.key.namespace.clone(),
            name: self.key.name.clone(),
            uid: field("uid").and_then(Node::text).unwrap_or_default().into(),
            deleting: field("deletionTimestamp").is_some_and(|time| time.text() != Some("")),
        }
    }
}

/// Reads the object as it was written, and refuses what kubectl would refuse or change.
struct Reader<'r, 's> {
    kind: Kind,
    node: &'r Node<'s>,
    file: &'r FileObjects<'s>,
}

impl<'r> Reader<'r, '_> {
    fn metadata_text(&self, field: &str) -> Result<Option<&'r str>, InputError> {
        let Some(node) = self.node.get("metadata").and_then(|metadata| metadata.get(field)) else {
            return Ok(None);
        };
        let message = || format!("`metadata.{field}` of this {} must be a string", self.kind);
        let text = node.text().ok_or_else(|| {
            self.input_error(message(), "put it in quotes", &format!("/metadata/{field}"))
        })?;
        Ok(Some(text).filter(|text| !text.is_empty()))
    }

    fn check_keys(&self) -> Result<(), InputError> {
        if self.kind == Kind::Secret {
            return Ok(());
        }
        // An unknown key is an error, because a restriction or a label with the wrong indentation would be lost.
        let top = self.node.entries().iter().filter(|entry| !TOP_LEVEL_KEYS.contains(&&*entry.key));
        let metadata = self.node.get("metadata").map(Node::entries).unwrap_or_default().iter();
        let metadata = metadata.filter(|entry| {
            !USED_METADATA.contains(&&*entry.key) && !OTHER_METADATA.contains(&&*entry.key)
        });
        if let Some((entry, place)) = top
            .map(|entry| (entry, "at the top"))
            .chain(metadata.map(|entry| (entry, "in `metadata`")))
            .next()
        {
            let message =
                format!("this {} has the unknown key `{}` {place}", self.kind, Escaped(&entry.key));
            return Err(InputError::new(
                message,
                "correct its spelling or indentation: kubectl would refuse it",
            )
            .at(self.file.position(&entry.key_span), "unknown key"));
        }
        self.check_scalars(self.node)
    }

    fn check_scalars(&self, node: &Node<'_>) -> Result<(), InputError> {
        let input_error = |message: &str, span| {
            Err(InputError::new(message, "put it in quotes").at(self.file.position(span), ""))
        };
        match &node.value {
            Value::NotJson => input_error("JSON cannot hold this value", &node.span),
            Value::List(items) => items.iter().try_for_each(|item| self.check_scalars(item)),
            _ => node.entries().iter().try_for_each(|entry| {
                if entry.is_respelt {
                    return input_error(
                        &format!(
                            "kubectl does not read the key `{}` as a string",
                            Escaped(&entry.key)
                        ),
                        &entry.key_span,
                    );
                }
                self.check_scalars(&entry.node)
            }),
        }
    }

    fn input_error(&self, message: String, help: &str, path: &str) -> InputError {
        InputError::new(message, help)
            .at(self.file.position(&self.node.locate(path, &self.file.source.text)), "")
    }
}
