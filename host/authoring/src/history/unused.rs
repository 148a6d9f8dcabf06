//! Finds the tools and routes that policies grant and that no recorded run used.

use std::collections::{HashMap, HashSet};

use anyhow::{Result, ensure};
use celln_authz::{
    AllowedRoute, Detail, Escaped, Explanation, Kind, Permissions, Place, Reference, RunClass,
    Scope,
};
use serde_json::Value;

use super::History;
use crate::diff::compare::is_usable;
use crate::entries::covers;
use crate::selections::SelectionIndex;
use crate::{Entries, ExplainedFinding, Folder, policy_key};

/// The tools and routes that the runs under one policy, or in one namespace, have used.
#[derive(Default)]
struct Used {
    tools: HashSet<Reference>,
    routes: HashSet<AllowedRoute>,
}

/// Returns a finding for each tool and route that a policy grants and no recorded run used. A run counts for the
/// policies that select its namespace in these manifests, and for those that its decision names.
///
/// # Errors
/// Fails if the history cannot be read, is malformed or has no run under these policies, or if the component gives no
/// answer about the manifests.
pub fn unused_grants(folder: &Folder<'_>, history: History<'_>) -> Result<Vec<ExplainedFinding>> {
    let mut by_source = HashMap::<(String, String), Used>::new();
    let runs = history.read(|record| {
        let source = (record.run.namespace.to_string(), record.policy.profile.to_string());
        let used = by_source.entry(source).or_default();
        used.tools.extend(record.tool_references()?);
        used.routes.extend(record.route());
        Ok(())
    })?;

    let selections = folder.survey()?.selections;
    let index = SelectionIndex::new(&selections);
    let mut by_policy = HashMap::<&str, Used>::new();
    for ((namespace, recorded), Used { tools, routes }) in &by_source {
        let labels = folder.labels(&celln_authz::ObjectKey::new(Kind::Namespace, "", namespace));
        let selecting = if labels.is_empty() { Vec::new() } else { index.selecting(&labels) };
        #[expect(
            clippy::indexing_slicing,
            reason = "The index was built from `selections`, and returns positions in it."
        )]
        let selecting =
            selecting.into_iter().map(|position| &*selections[position as usize].policy);
        for policy in selecting.chain(recorded.split('+')) {
            let used = by_policy.entry(policy).or_default();
            used.tools.extend(tools.iter().cloned());
            used.routes.extend(routes.iter().cloned());
        }
    }

    ensure!(
        selections.iter().any(|selection| by_policy.contains_key(&*selection.policy)),
        "no run in the history falls under any of these policies, so it cannot show what they leave unused; export the ledger of the cluster that has them"
    );

    let mut findings = Vec::new();
    for selections in selections.chunks(Folder::BATCH) {
        let scopes =
            Vec::from_iter(selections.iter().map(|own| Scope::Policies(vec![own.policy.clone()])));
        let allowed = folder.effective(&scopes, Detail { sources: false, removals: false })?;
        for (selection, alone) in selections.iter().zip(allowed) {
            let used = by_policy.remove(&*selection.policy).unwrap_or_default();
            let report = Report { folder, policy: &selection.policy, used, runs };
            findings.extend(report.tools(&alone));
            findings.extend(report.routes());
        }
    }
    Ok(findings)
}

struct Report<'r> {
    folder: &'r Folder<'r>,
    policy: &'r str,
    used: Used,
    runs: u64,
}

impl Report<'_> {
    fn tools(&self, alone: &Permissions) -> Vec<ExplainedFinding> {
        let direct = RunClass::DirectOneShot;
        let allows_direct = alone.profiles.iter().any(|profile| profile.classes.contains(&direct));
        let mut entries = Entries::new(self.folder.manifests);
        let unused = alone.tools.iter().filter(|tool| !self.used.tools.contains(&tool.tool));
        Vec::from_iter(unused.map(|tool| {
            let at = entries.tool(self.policy, &tool.tool);
            let mut explained = self.explained("tool-unused", &format!("the tool {}", tool.tool), at);
            if allows_direct && is_usable(tool, direct) {
                explained.words.message += "; a run without a model could be using it, since the ledger never sees one";
                explained.words.help = "look for `direct-one-shot` runs that ask for it, and remove it if there are none".into();
            }
            explained
        }))
    }

    /// Reports each route entry that is wholly unused, and each unused model and origin of the other entries.
    fn routes(&self) -> Vec<ExplainedFinding> {
        let policy = policy_key(self.policy);
        let place = |path| Place { object: policy.clone(), path };
        let entries = self.folder.manifests.value(&policy, "/spec/routes");
        let mut findings = Vec::new();
        for (index, entry) in entries.as_array().into_iter().flatten().enumerate() {
            let used = Vec::from_iter(self.used.routes.iter().filter(|route| covers(entry, route)));
            if used.is_empty() {
                let subject =
                    format!("the route to {}", entry["provider"].as_str().unwrap_or_default());
                findings.push(self.explained(
                    "route-unused",
                    &subject,
                    place(format!("/spec/routes/{index}")),
                ));
                continue;
            }
            let models =
                HashSet::<&str>::from_iter(used.iter().map(|route| &*route.model).chain(["*"]));
            let origins = HashSet::from_iter(used.iter().map(|route| &*route.origin));
            for (list, used) in [("models", models), ("endpointOrigins", origins)] {
                let items = entry[list].as_array().into_iter().flatten().filter_map(Value::as_str);
                for (position, item) in items.enumerate().filter(|(_, item)| !used.contains(item)) {
                    // An origin is not quoted, because a mistyped one may hold a password.
                    let subject = if list == "models" {
                        format!("the model {item}")
                    } else {
                        "this origin".into()
                    };
                    let at = place(format!("/spec/routes/{index}/{list}/{position}"));
                    findings.push(self.explained("route-unused", &subject, at));
                }
            }
        }
        findings
    }

    fn explained(&self, code: &'static str, subject: &str, at: Place) -> ExplainedFinding {
        let words = Explanation {
            message: format!("no recorded run used {} of {}", Escaped(subject), at.object),
            label: format!(
                "unused in {} recorded {}",
                self.runs,
                if self.runs == 1 { "run" } else { "runs" }
            ),
            related_label: "",
            help: "remove it, unless it is needed more rarely than the history reaches back".into(),
        };
        ExplainedFinding::new(code, words, at, None)
    }
}
