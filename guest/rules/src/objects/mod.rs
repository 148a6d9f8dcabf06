//! Reads each Kubernetes kind, and checks the rules that an object must keep by itself.

pub mod agent;
pub mod catalogue;
pub mod ceilings;
pub mod connection;
pub mod duration;
pub mod origin;
pub mod parameters;
pub mod policy;
pub mod run;
pub mod selector;
pub mod turn;

use std::cell::OnceCell;
use std::fmt::Display;

use crate::api::{Kind, ObjectKey, Place};
use crate::compare::same_text;
use crate::digest;
use crate::field_error::{
    Checked, FieldError, FieldErrors, absent, at_least, bytes, equal, named, present, shown,
};
use crate::json::{Fields, Member, Parser, Reading, Shape, Value};

/// The most bytes that one object may have. This is above the 1.5 MiB that the API server stores.
const MAX_OBJECT_BYTES: i64 = 2 << 20;

/// The typed `spec` of one kind.
pub trait Spec<'a>: Sized {
    const SHAPE: Shape = Shape::Open;

    fn read(spec: &mut Fields<'a, '_>) -> Self;
}

impl Kind {
    pub(crate) const OF_OBJECTS: [Self; 9] = [
        Self::CellnExecutionPolicy,
        Self::Namespace,
        Self::AgentRun,
        Self::Agent,
        Self::AgentRuntime,
        Self::CellnRuntimeProfile,
        Self::ClusterCellnTool,
        Self::ModelConnection,
        Self::AgentRunTurn,
    ];

    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::Namespace => "Namespace",
            Self::AgentRun => "AgentRun",
            Self::Agent => "Agent",
            Self::AgentRuntime => "AgentRuntime",
            Self::CellnRuntimeProfile => "CellnRuntimeProfile",
            Self::ClusterCellnTool => "ClusterCellnTool",
            Self::CellnExecutionPolicy => "CellnExecutionPolicy",
            Self::ModelConnection => "ModelConnection",
            Self::AgentRunTurn => "AgentRunTurn",
            Self::Secret => "Secret",
        }
    }

    pub fn api_version(self) -> &'static str {
        if matches!(self, Self::Namespace | Self::Secret) { "v1" } else { "sympozium.ai/v1alpha1" }
    }

    fn is_namespaced(self) -> bool {
        !matches!(
            self,
            Self::Namespace
                | Self::CellnRuntimeProfile
                | Self::ClusterCellnTool
                | Self::CellnExecutionPolicy
        )
    }
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Key<'a> {
    pub kind: Kind,
    pub namespace: &'a str,
    pub name: &'a str,
}

impl<'a> Key<'a> {
    /// Builds a key. The namespace of a cluster-scoped object is cleared, as the API server clears it.
    pub fn new(kind: Kind, namespace: &'a str, name: &'a str) -> Self {
        Self { kind, namespace: if kind.is_namespaced() { namespace } else { "" }, name }
    }

    pub fn to_api(self) -> ObjectKey {
        ObjectKey { kind: self.kind, namespace: self.namespace.into(), name: self.name.into() }
    }

    pub fn place(self, path: impl Display) -> Place {
        Place { object: self.to_api(), path: path.to_string() }
    }
}

impl<'a> From<&'a ObjectKey> for Key<'a> {
    fn from(key: &'a ObjectKey) -> Self {
        Self::new(key.kind, &key.namespace, &key.name)
    }
}

/// The parts of an object that are the same for every kind: its metadata and its untyped spec.
pub struct Meta<'a> {
    pub key: Key<'a>,
    pub uid: &'a str,
    pub generation: i64,
    pub deleting: bool,
    pub labels: &'a [Member<'a>],
    pub annotations: &'a [Member<'a>],
    pub owners: &'a [Value<'a>],
    /// The spec as the API server returned it.
    pub raw_spec: Value<'a>,
    canonical_spec: Option<&'a str>,
    rewritten_spec: OnceCell<Result<String, FieldError>>,
    spec_digest: OnceCell<String>,
}

impl<'a> Meta<'a> {
    pub fn parse(json: &'a [u8], parser: &mut Parser<'a>) -> Result<Self, FieldError> {
        bytes("", json.len(), 0..=MAX_OBJECT_BYTES)?;
        let (object, spec_text) = parser.with_member_text(json, "spec")?;
        let (api_version, kind) = Reading::of(object, Shape::Open, |object| {
            (object.text("apiVersion"), object.text("kind"))
        })
        .finish()?;
        let kind = named("/kind", kind, &Kind::OF_OBJECTS, Kind::name)?;
        equal("/apiVersion", api_version, kind.api_version())?;
        let meta = Reading::of(object, Shape::Open, |object| {
            let raw_spec = Value::Object(object.members("spec"));
            object.object("metadata", |metadata| Self {
                key: Key::new(kind, metadata.text("namespace"), metadata.text("name")),
                uid: metadata.text("uid"),
                generation: metadata.integer("generation"),
                deleting: !metadata.text("deletionTimestamp").is_empty(),
                labels: metadata.text_map("labels"),
                annotations: metadata.text_map("annotations"),
                owners: metadata.items("ownerReferences"),
                raw_spec,
                // The text can usually be reused, because the API server writes canonical text unless a string needs an
                // escape.
                canonical_spec: spec_text.filter(|text| *text != "null"),
                rewritten_spec: OnceCell::new(),
                spec_digest: OnceCell::new(),
            })
        })
        .finish()?;
        check_name("/metadata/name", meta.key.name)?;
        if kind.is_namespaced() {
            check_name("/metadata/namespace", meta.key.namespace)?;
        }
        if kind == Kind::CellnExecutionPolicy {
            // Skipping a policy would widen the result, so a policy without an identity is a mistake and not merely
            // "not live".
            meta.check_identity()?;
        }
        Ok(meta)
    }

    /// Parses an object as [`Self::parse`] does, and checks that it is of this kind.
    pub fn parse_kind(
        json: &'a [u8],
        kind: Kind,
        arena: &'a bumpalo::Bump,
    ) -> Result<Self, FieldError> {
        let meta = Self::parse(json, &mut Parser::new(arena))?;
        equal("/kind", meta.key.kind.name(), kind.name()).map(|()| meta)
    }

    pub fn check_live(&self) -> Checked {
        absent("/metadata/deletionTimestamp", self.deleting)?;
        self.check_identity()
    }

    fn check_identity(&self) -> Checked {
        present("/metadata/uid", !self.uid.is_empty())?;
        if self.key.kind == Kind::Namespace {
            return Ok(());
        }
        at_least("/metadata/generation", self.generation, 1)
    }

    pub fn label(&self, key: &str) -> Option<&'a str> {
        Value::Object(self.labels).get(key)?.as_str()
    }

    pub fn canonical_spec(&self) -> Result<&str, FieldError> {
        if let Some(text) = self.canonical_spec {
            return Ok(text);
        }
        let canonical = self.rewritten_spec.get_or_init(|| self.raw_spec.canonical());
        canonical.as_deref().map_err(|field_error| field_error.clone().under("/spec"))
    }

    pub fn spec_digest(&self) -> Result<&str, FieldError> {
        let canonical = self.canonical_spec()?;
        Ok(self.spec_digest.get_or_init(|| digest::sha256(canonical)))
    }
}

/// Checks that a name is present and not too long. Answers repeat an object's name, so it needs a limit, which is far
/// above the API server's.
pub fn check_name(path: &str, name: &str) -> Checked {
    present(path, !name.is_empty())?;
    bytes(path, name.len(), 1..=1024)
}

pub struct Object<'a, S> {
    pub meta: Meta<'a>,
    pub spec: S,
    /// The keys of the spec that the kind does not define. They are collected only if the kind's shape is closed.
    pub unknown_keys: FieldErrors,
}

impl<'a, S: Spec<'a>> Object<'a, S> {
    pub fn read(meta: Meta<'a>) -> Result<Self, FieldError> {
        let reading = Reading::of(meta.raw_spec, S::SHAPE, S::read);
        match reading.wrong_type {
            Some(field_error) => Err(field_error.under("/spec")),
            None => Ok(Self { meta, spec: reading.value, unknown_keys: reading.unknown }),
        }
    }
}

/// The spec of a Namespace, which is empty because only a Namespace's labels matter.
pub struct Namespace;

impl Spec<'_> for Namespace {
    fn read(_: &mut Fields<'_, '_>) -> Self {
        Self
    }
}

/// A reference to one revision of a profile or a tool.
#[derive(Clone, Copy, Eq, PartialOrd, Ord)]
pub struct Reference<'a> {
    pub name: &'a str,
    pub revision: &'a str,
}

impl<'a> Reference<'a> {
    pub fn read(fields: &mut Fields<'a, '_>) -> Self {
        Self { name: fields.text("name"), revision: fields.text("revision") }
    }
}

impl PartialEq for Reference<'_> {
    fn eq(&self, other: &Self) -> bool {
        same_text(self.name, other.name) && same_text(self.revision, other.revision)
    }
}

impl Display for Reference<'_> {
    fn fmt(&self, out: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(out, "{}@{}", shown(self.name), shown(self.revision))
    }
}
