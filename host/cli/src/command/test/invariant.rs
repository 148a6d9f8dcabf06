//! Shows the witness of a failed invariant, which is a run that the invariant forbids and the resolver accepts.

use annotate_snippets::Level;
use anyhow::Result;
use celln_authz::Escaped;
use celln_authz_authoring::cases::Invariant;
use celln_authz_authoring::questions::{Proof, Violation};
use serde_json::json;

use super::result::{TestFailure, TestResult};
use crate::command::who_can::a_namespace_with;
use crate::diagnostic::Diagnostic;
use crate::output::{faint, note, some_of};
use crate::resolved::Resolved;

pub fn result(invariant: &Invariant<'_>, proof: Proof) -> Result<TestResult> {
    let failure = match proof {
        Proof::Holds => None,
        Proof::HoldsWithNoPolicy => {
            note(&format!(
                "`{}` holds only because no policy selects its namespaces; check the spelling of its labels",
                invariant.name
            ));
            None
        }
        Proof::Violated(violation) => Some(failure(invariant, *violation)?),
    };
    Ok(TestResult { name: invariant.name.clone(), position: invariant.position("/name"), failure })
}

fn failure(invariant: &Invariant<'_>, violation: Violation) -> Result<TestFailure> {
    let Violation { capability, witness, accepted, policies, namespaces } = violation;
    let message =
        Escaped(&format!("{} can {capability}", a_namespace_with(&witness.labels[0]))).to_string();
    let position = invariant.position_of(&capability);
    let diagnostic = Diagnostic {
        level: Level::ERROR,
        code: None,
        message: &message,
        places: vec![(&position, "the resolver accepts the request below")],
        help: "narrow one of these policies, or correct the invariant",
    };
    let listed = |names: &[String]| some_of(names.iter().map(|name| Escaped(name)));
    let facts = [
        ("policies", listed(&policies)),
        ("request", Escaped(&witness.summary()).to_string()),
        (
            "namespaces",
            if namespaces.is_empty() {
                "none in the files has just these policies".into()
            } else {
                listed(&namespaces)
            },
        ),
    ];
    let facts = facts.map(|(name, fact)| format!("\n{} {fact}", faint(format_args!("{name:<10}"))));
    let witness = json!({
        "labels": witness.namespace(0).pointer("/metadata/labels"),
        "policies": policies,
        "namespaces": namespaces,
        "request": witness.summary(),
        "objects": witness.objects(),
        "result": Resolved::of(&Ok(accepted))?,
    });
    let text = format!("{}\n{}", diagnostic.render(), facts.concat());
    Ok(TestFailure { message, text, details: json!({"witness": witness}) })
}
