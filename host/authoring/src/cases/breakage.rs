//! The entries of a policy that a test can depend on, and the edits that break each one to see whether a test
//! notices.

use celln_authz::{Escaped, Explanation, Kind, ObjectKey, Place};
use serde_json::Value;

use crate::ExplainedFinding;

/// A tool, route, profile or ceiling of a policy.
pub struct PolicyEntry {
    pub at: Place,
    /// The entry's name in a message, such as `tool fetch`. It is not escaped.
    name: String,
    pub content: Content,
}

pub enum Content {
    /// A tool or a profile in the catalogue.
    Listed(ObjectKey),
    Route {
        provider: String,
    },
    Ceiling(i64),
}

#[derive(Clone, Copy, PartialEq)]
pub enum Breakage {
    /// Removes an item from its list, or lowers a ceiling by one.
    Narrow,
    /// Raises a ceiling by one.
    Widen,
}

impl PolicyEntry {
    pub fn all_of(policy: &ObjectKey, spec: &Value) -> Vec<Self> {
        let entry = |path, name, content| Self {
            at: Place { object: policy.clone(), path },
            name,
            content,
        };
        let mut entries = Vec::new();
        for (list, noun, name, kind) in [
            ("runtimeProfiles", "profile", "/ref/name", Some(Kind::CellnRuntimeProfile)),
            ("tools", "tool", "/ref/name", Some(Kind::ClusterCellnTool)),
            ("routes", "route to", "/provider", None),
        ] {
            for (index, item) in spec[list].as_array().into_iter().flatten().enumerate() {
                let name = item.pointer(name).and_then(Value::as_str).unwrap_or_default();
                let content = match kind {
                    Some(kind) => Content::Listed(ObjectKey::new(kind, "", name)),
                    None => Content::Route { provider: name.into() },
                };
                entries.push(entry(
                    format!("/spec/{list}/{index}"),
                    format!("{noun} {name}"),
                    content,
                ));
            }
        }
        for (name, value) in spec["ceilings"].as_object().into_iter().flatten() {
            let path = format!("/spec/ceilings{}", crate::schema::pointer_step(name));
            let content = Content::Ceiling(value.as_i64().unwrap_or_default());
            entries.push(entry(path, format!("ceiling {name}"), content));
        }
        entries
    }

    pub fn is_ceiling(&self) -> bool {
        matches!(self.content, Content::Ceiling(_))
    }

    /// Breaks this entry in its policy's JSON. Removing an item moves those after it, so break the last entry first.
    pub fn break_in(&self, policy: &mut Value, breakage: Breakage) {
        if let Content::Ceiling(value) = self.content {
            let moved = value.saturating_add(if breakage == Breakage::Narrow { -1 } else { 1 });
            policy
                .pointer_mut(&self.at.path)
                .into_iter()
                .for_each(|ceiling| *ceiling = moved.into());
        } else if let Some((list, index)) = self.at.path.rsplit_once('/')
            && let (Some(Value::Array(items)), Ok(index)) =
                (policy.pointer_mut(list), index.parse())
        {
            items.remove(index);
        }
    }

    pub fn into_uncovered(self) -> ExplainedFinding {
        let help = if self.is_ceiling() {
            "expect its value in a decision, or a refusal just above it, where no other policy is lower"
        } else {
            "add a case that uses it and expects an accept"
        };
        let words = Explanation {
            message: format!("no case depends on {} of {}", Escaped(&self.name), self.at.object),
            label: "every case passes with this changed".into(),
            related_label: "",
            help: help.into(),
        };
        ExplainedFinding::new("entry-uncovered", words, self.at, None)
    }
}
