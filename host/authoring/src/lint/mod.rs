//! Finds what is wrong with policies, with no run to try them on.
//!
//! An error is a finding for which the resolver refuses every run that uses the object or the entry. A warning is
//! about something that works, but probably not as it was meant to.

mod dialect;
mod hazards;
mod namespaces;
mod overlaps;
mod quotas;

use std::collections::BTreeSet;

use anyhow::Result;
use celln_authz::{
    Detail, Escaped, Explanation, Finding, FindingCode, Kind, ObjectKey, Permissions, Place, Scope,
};

use crate::history::{History, unused_grants};
use crate::{ExplainedFinding, Folder, Progress, policy_key};
pub use quotas::{QuotaFinding, lint_quotas};

/// An annotation whose value lists the warnings that its object should not get.
const ALLOW_PATH: &str = "/metadata/annotations/celln-authz~1allow";

/// The codes that are warnings. Every other code is an error.
pub const WARNINGS: [&str; 23] = [
    "selector-matches-nothing",
    "reference-unpublished",
    "entry-unusable",
    "entry-cancelled",
    "grant-void",
    "connection-unusable",
    "nothing-in-common",
    "budget-short-of-turns",
    "host-wildcard",
    "host-ip-address",
    "host-internal",
    "plain-http",
    "key-to-any-origin",
    "post-to-any-host",
    "routes-not-kept",
    "limit-key-unknown",
    "host-refuses-tool",
    "host-refuses-spec",
    "parameter-not-allowed",
    "policy-being-deleted",
    "allow-unknown",
    "tool-unused",
    "route-unused",
];

const REMOVALS: Detail = Detail { sources: false, removals: true };

/// Returns whether a finding is an error, and not just a warning.
pub fn is_error(explained: &ExplainedFinding) -> bool {
    !WARNINGS.contains(&explained.code)
}

/// Returns the errors and warnings of some manifests, with the errors first. Given a history, it also warns of each
/// grant that no recorded run used.
///
/// # Errors
/// Fails if an object is malformed, the policies are over the component's limits, the history is unreadable or empty,
/// or the host cannot finish a call.
pub fn lint(
    folder: &Folder<'_>,
    history: Option<History<'_>>,
    progress: Progress<'_>,
) -> Result<Vec<ExplainedFinding>> {
    let survey = folder.survey()?;
    let publishes = |kind| folder.manifests.keys(kind).next().is_some();
    let mut lint = Lint {
        folder,
        findings: Vec::new(),
        seen: BTreeSet::new(),
        has_profiles: publishes(Kind::CellnRuntimeProfile),
        has_tools: publishes(Kind::ClusterCellnTool),
    };
    survey.faults.iter().chain(&survey.warnings).for_each(|finding| lint.add_finding(finding));

    let mut with_routes = BTreeSet::new();
    for (batch, selections) in survey.selections.chunks(Folder::BATCH).enumerate() {
        let scopes: Vec<_> = selections
            .iter()
            .map(|selection| Scope::Policies(vec![selection.policy.clone()]))
            .collect();
        for (selection, alone) in selections.iter().zip(folder.effective(&scopes, REMOVALS)?) {
            alone.removed.iter().for_each(|removal| {
                removal.causes.iter().for_each(|cause| lint.add_own_cause(removal, cause))
            });
            lint.check_can_run(&alone);
            lint.check_hosts_remain(&alone);
            with_routes.extend(has_route(&alone).then_some(selection.policy.as_str()));
        }
        progress(batch * Folder::BATCH, 2 * survey.selections.len());
    }
    lint.check_overlaps(&survey.selections, &with_routes, progress)?;
    lint.check_hazards();
    lint.check_dialect(&survey.selections)?;
    if let Some(history) = history {
        unused_grants(folder, history)?.into_iter().for_each(|explained| lint.add(explained));
    }
    Ok(lint.finish())
}

struct Lint<'a> {
    folder: &'a Folder<'a>,
    findings: Vec<ExplainedFinding>,
    seen: BTreeSet<(Place, &'static str, String)>,
    /// Whether the folder has any profile. A folder with none holds only part of a cluster, so a reference to a
    /// missing profile is not reported. `has_tools` does the same for tools.
    has_profiles: bool,
    has_tools: bool,
}

impl Lint<'_> {
    fn add(&mut self, explained: ExplainedFinding) {
        if self.seen.insert((explained.at.clone(), explained.code, explained.words.message.clone()))
        {
            self.findings.push(explained);
        }
    }

    fn warn(&mut self, code: &'static str, at: Place, [message, label, help]: [String; 3]) {
        self.add(ExplainedFinding::new(
            code,
            Explanation { message, label, related_label: "", help },
            at,
            None,
        ));
    }

    fn add_finding(&mut self, finding: &Finding) {
        use FindingCode::*;
        match finding.code {
            _ if self.is_unpublished(finding) => {
                self.add(ExplainedFinding { code: "reference-unpublished", ..finding.into() })
            }
            ProfileMissing | ToolMissing => {}
            _ => self.add(finding.into()),
        }
    }

    fn is_unpublished(&self, finding: &Finding) -> bool {
        match finding.code {
            FindingCode::ProfileMissing | FindingCode::ProfileRevisionMismatch => self.has_profiles,
            FindingCode::ToolMissing | FindingCode::ToolRevisionMismatch => self.has_tools,
            _ => false,
        }
    }

    /// Reports why a policy, taken alone, cannot grant one of its own entries.
    fn add_own_cause(&mut self, removal: &celln_authz::Removal, cause: &Finding) {
        match cause.code {
            code if overlaps::cancels(code) && code != FindingCode::NoCommonHost => {
                self.add_cancelled(removal, cause)
            }
            // The survey has already reported a finding in a profile or a tool, once for all the policies that list
            // it.
            _ if cause.at.object.kind != Kind::CellnExecutionPolicy => {}
            _ => self.add_finding(cause),
        }
    }

    fn finish(mut self) -> Vec<ExplainedFinding> {
        let manifests = self.folder.manifests;
        let allowed = |object: &ObjectKey| -> Vec<String> {
            let codes = manifests.value(object, ALLOW_PATH);
            codes
                .as_str()
                .unwrap_or_default()
                .split([',', ' ', '\n'])
                .filter(|code| !code.is_empty())
                .map(Into::into)
                .collect()
        };
        for object in Kind::ALL.into_iter().flat_map(|kind| manifests.keys(kind)) {
            for code in
                allowed(object).into_iter().filter(|code| !WARNINGS.contains(&code.as_str()))
            {
                let words = [
                    format!("`{}` is no warning, so it cannot be allowed", Escaped(&code)),
                    "unknown code".into(),
                    format!("list only these: {}", WARNINGS.join(", ")),
                ];
                self.warn("allow-unknown", place(object, ALLOW_PATH), words);
            }
        }
        self.findings.retain(|explained| {
            is_error(explained)
                || !allowed(&explained.at.object).iter().any(|code| code == explained.code)
        });
        // An invalid selector refuses every run in the cluster, so it comes first.
        self.findings.sort_by_cached_key(|explained| {
            (
                explained.code != "selector-invalid",
                !is_error(explained),
                manifests.line(&explained.at),
            )
        });
        self.findings
    }
}

fn has_route(permissions: &Permissions) -> bool {
    !permissions.routes.is_empty() || permissions.open_route.is_some()
}

fn place(object: &ObjectKey, path: impl Into<String>) -> Place {
    Place { object: object.clone(), path: path.into() }
}
