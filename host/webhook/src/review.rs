//! Kubernetes's AdmissionReview: the request that the API server sends, and our answer to it.

use celln_authz::{Escaped, Kind, ObjectKey, field_name};
use celln_authz_authoring::ExplainedFinding;
use serde::Deserialize;
use serde_json::{Map, Value, json};

use crate::settings::Mode;

/// The most warnings in one answer. The API server cuts warnings short once they pass 4,096 characters in all.
const MAX_WARNINGS: usize = 10;
const MAX_ERRORS: usize = 20;

#[derive(Deserialize)]
pub struct Review {
    pub request: Request,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Request {
    uid: String,
    kind: GroupVersionKind,
    #[serde(default)]
    name: String,
    #[serde(default)]
    namespace: String,
    #[serde(default)]
    sub_resource: String,
    /// The object after the edit, which is null for a deletion.
    #[serde(default)]
    object: Value,
    /// The object before the edit, which is null for a creation.
    #[serde(default)]
    old_object: Value,
}

#[derive(Deserialize)]
struct GroupVersionKind {
    #[serde(default)]
    group: String,
    version: String,
    kind: String,
}

/// One object before and after an edit. A creation has no `old`, and a deletion has no `new`.
pub struct Edit {
    pub key: ObjectKey,
    pub old: Option<Value>,
    pub new: Option<Value>,
}

impl Request {
    /// Returns the edit, or `None` if it changes nothing that the webhook checks. A controller that only writes a
    /// status or removes a finalizer must never be held up, even on an object that has an error.
    pub fn edit(&self) -> Option<Edit> {
        let GroupVersionKind { group, version, kind } = &self.kind;
        let api_version =
            if group.is_empty() { version.clone() } else { format!("{group}/{version}") };
        let kind = Kind::named(kind).filter(|kind| kind.api_version() == api_version)?;
        let judged = if kind == Kind::Namespace { "/metadata/labels" } else { "/spec" };
        let is_update = self.object.is_object() && self.old_object.is_object();
        if !self.sub_resource.is_empty()
            || (is_update && self.object.pointer(judged) == self.old_object.pointer(judged))
        {
            return None;
        }
        let written = [&self.object, &self.old_object]
            .into_iter()
            .find_map(|object| object.pointer("/metadata/name")?.as_str());
        let name = written
            .into_iter()
            .chain([&*self.name])
            .find(|name| !name.is_empty())
            .unwrap_or("unnamed");
        let key = ObjectKey::new(kind, &self.namespace, name);
        Some(Edit {
            old: completed(&self.old_object, &key),
            new: completed(&self.object, &key),
            key,
        })
    }

    pub fn response(&self, verdict: &Verdict, mode: Mode) -> Value {
        let mut response = Map::from_iter([
            ("uid".into(), json!(self.uid)),
            ("allowed".into(), (!verdict.denies(mode)).into()),
        ]);
        let mut warnings = Vec::from_iter(verdict.warnings.iter().map(|note| note.text.clone()));
        if verdict.denies(mode) {
            let errors = first_few(
                verdict.errors.iter().map(|note| note.text.clone()).collect(),
                MAX_ERRORS,
            );
            let separator = if errors.len() == 1 { "" } else { "\n- " };
            let message = format!("{separator}{}", errors.join(separator));
            let status = json!({"code": 403, "reason": "Forbidden", "message": message});
            response.insert("status".into(), status);
        } else {
            warnings.splice(
                ..0,
                verdict.errors.iter().map(|note| format!("this would be denied: {}", note.text)),
            );
        }
        if !warnings.is_empty() {
            response.insert("warnings".into(), first_few(warnings, MAX_WARNINGS).into());
        }
        json!({"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "response": response})
    }
}

/// Fills in the identity that an object may lack before it is stored.
fn completed(object: &Value, key: &ObjectKey) -> Option<Value> {
    let mut object = object.as_object()?.clone();
    let metadata = object.entry("metadata").or_insert(json!({})).as_object_mut()?;
    metadata.insert("name".into(), json!(key.name));
    metadata.entry("uid").or_insert("not-yet-stored".into());
    metadata.entry("generation").or_insert(1.into());
    if key.kind.is_namespaced() {
        metadata.insert("namespace".into(), json!(key.namespace));
    }
    Some(object.into())
}

fn first_few(mut lines: Vec<String>, most: usize) -> Vec<String> {
    if lines.len() > most {
        let more = lines.split_off(most - 1).len();
        lines.push(format!("and {more} more; `celln-authz lint` or `eval` shows them all"));
    }
    lines
}

#[derive(Default)]
pub struct Verdict {
    pub errors: Vec<Note>,
    pub warnings: Vec<Note>,
}

/// One line for the person who runs kubectl.
pub struct Note {
    pub code: &'static str,
    pub text: String,
    /// The policy that the note is about, for the log.
    pub policy: Option<String>,
}

impl Verdict {
    pub fn denies(&self, mode: Mode) -> bool {
        mode == Mode::Enforce && !self.errors.is_empty()
    }
}

impl Note {
    pub fn new(code: &'static str, text: &str) -> Self {
        Self { code, text: format!("[{code}] {}", Escaped(text)), policy: None }
    }

    /// Names the field of the reviewed object that the finding is about, what is wrong, and the fix.
    pub fn of(
        ExplainedFinding { code, words, at, related, .. }: &ExplainedFinding,
        reviewed: &ObjectKey,
    ) -> Self {
        let own = [at]
            .into_iter()
            .chain(related)
            .find(|place| place.object == *reviewed && !place.path.is_empty());
        let field =
            own.map(|place| field_name(&place.path)).filter(|field| !words.message.contains(field));
        let field = field.map(|field| format!("{field}: ")).unwrap_or_default();
        let policy = (at.object.kind == Kind::CellnExecutionPolicy).then(|| at.object.name.clone());
        Self {
            policy,
            ..Self::new(code, &format!("{field}{}. Fix: {}", words.message, words.help))
        }
    }
}
