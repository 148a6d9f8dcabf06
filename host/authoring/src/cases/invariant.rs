//! Reads an invariant. Anything that would let an invariant hold without testing anything is an error.

use anyhow::Result;
use celln_authz::{CeilingKind, Escaped, FindingCode, Kind, RunClass, Selection};
use celln_authz_manifests::{InputError, OwnDocument, Position};
use serde_json::json;

use super::format::{self, AtMost, Lifecycle, Never};
use crate::Folder;
use crate::diff::witness::object;
use crate::questions::{Capability, Claim};
use crate::selections::is_satisfiable;

/// A rule that must hold for every namespace that could exist.
pub struct Invariant<'m> {
    /// The invariant's name, which is unique in its file.
    pub name: String,
    /// The namespaces that it covers, and what it forbids there.
    pub claim: Claim,
    source: Source<'m>,
}

struct Source<'m> {
    file: OwnDocument<'m>,
    path: String,
}

impl<'m> Invariant<'m> {
    pub(super) fn read(
        written: format::Invariant,
        file: OwnDocument<'m>,
        path: String,
        folder: &Folder<'_>,
    ) -> Result<Self> {
        let source = Source { file, path };
        let namespaces = source.selection(&written.namespaces, folder)?;
        let mut forbidden = source.never(written.never, folder)?;
        forbidden.extend(bounds(&written.at_most));
        if forbidden.is_empty() {
            let help = "give `never` a tool, model, origin, host, lifecycle or effects, or give `atMost` a ceiling";
            return Err(source.input_error("/name", "this invariant forbids nothing", help).into());
        }
        Ok(Self { name: written.name, claim: Claim { namespaces, forbidden }, source })
    }

    /// Returns the position of the value at a JSON Pointer in the invariant.
    pub fn position(&self, path: &str) -> Position {
        self.source.position(path)
    }

    /// Returns the position at which the invariant forbids this capability.
    pub fn position_of(&self, capability: &Capability) -> Position {
        self.position(&match capability {
            Capability::Tool(_) => "/never/tool".into(),
            Capability::Model(_) => "/never/model".into(),
            Capability::Origin(_) => "/never/origin".into(),
            Capability::Host(_) => "/never/host".into(),
            Capability::Lifecycle(_) => "/never/lifecycle".into(),
            Capability::SideEffects => "/never/effects".into(),
            Capability::Above(kind, _) => format!("/atMost/{}", kind.limit()),
        })
    }
}

impl Source<'_> {
    /// Has the component read the selector as if it were a policy's, so that it means exactly the same.
    fn selection(&self, selector: &format::Selector, folder: &Folder<'_>) -> Result<Selection> {
        let policy = object(
            Kind::CellnExecutionPolicy,
            "",
            "invariant",
            json!({"namespaceSelector": selector}),
        );
        let mut survey = folder.component.survey(&[policy.to_string().into()])?;
        if let Some(finding) =
            survey.faults.iter().find(|finding| finding.code == FindingCode::SelectorInvalid)
        {
            let path = finding.at.path.replace("/spec/namespaceSelector", "/namespaces");
            let message = format!("this selector is invalid: {}", finding.explain().label);
            return Err(self
                .input_error(&path, &message, "write it as a policy's `namespaceSelector`")
                .into());
        }
        let selection =
            survey.selections.pop().filter(|own| own.requirements.iter().all(is_satisfiable));
        Ok(selection.ok_or_else(|| {
            self.input_error(
                "/namespaces",
                "this selector matches no namespace that could exist",
                "remove the demands that contradict each other",
            )
        })?)
    }

    fn never(&self, never: Never, folder: &Folder<'_>) -> Result<Vec<Capability>, InputError> {
        let Never { tool, model, origin, host, lifecycle, effects } = never;
        if let Some(name) = tool.as_ref().filter(|name| !folder.publishes_tool(name)) {
            let message = format!("the catalogue has no tool `{}`", Escaped(name));
            let help = "check the spelling, leave out any revision, and give `test` the folder with the catalogue";
            return Err(self.input_error("/never/tool", &message, help));
        }
        let parse = |path, text: Option<String>, read: fn(&str) -> Result<Capability>| {
            let capability = text.as_deref().map(read).transpose();
            capability.map_err(|error| self.input_error(path, &error.to_string(), "correct it"))
        };
        let class = |lifecycle| match lifecycle {
            Lifecycle::DirectOneShot => RunClass::DirectOneShot,
            Lifecycle::HarnessOneShot => RunClass::HarnessOneShot,
            Lifecycle::Enduring => RunClass::Enduring,
        };
        let all = [
            tool.map(Capability::Tool),
            parse("/never/model", model, Capability::model)?,
            parse("/never/origin", origin, Capability::origin)?,
            parse("/never/host", host, Capability::host)?,
            lifecycle.map(class).map(Capability::Lifecycle),
            effects.map(|_| Capability::SideEffects),
        ];
        Ok(all.into_iter().flatten().collect())
    }

    fn position(&self, path: &str) -> Position {
        self.file.position(&format!("{}{path}", self.path))
    }

    fn input_error(&self, path: &str, message: &str, help: &str) -> InputError {
        InputError::new(message, help).at(self.position(path), "")
    }
}

fn bounds(at_most: &AtMost) -> impl Iterator<Item = Capability> {
    CeilingKind::ALL.iter().filter_map(|kind| {
        let most = match kind {
            CeilingKind::Turns => at_most.max_turns,
            CeilingKind::Requests => at_most.max_model_requests,
            CeilingKind::OutputTokens => at_most.max_output_tokens,
            CeilingKind::LeaseSeconds => at_most.max_parent_lease_seconds,
            CeilingKind::TurnSeconds => at_most.max_turn_seconds,
        };
        Some(Capability::Above(*kind, most?.into()))
    })
}
