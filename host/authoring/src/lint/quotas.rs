//! Finds what is wrong with quotas and prices.

use std::collections::BTreeSet;

use anyhow::Result;
use celln_authz::{Detail, Escaped, Kind, Scope};
use celln_authz_manifests::{InputError, QuotaDocuments};

use crate::Folder;

/// An error or a warning about a quota or a price. Those documents are not Kubernetes objects, so this points at a
/// position in a file and not at an object's field.
pub struct QuotaFinding {
    /// The stable name of the finding, such as `model-unpriced`.
    pub code: &'static str,
    /// Whether this is an error, and not just a warning.
    pub is_error: bool,
    /// The message, the suggested fix and the position.
    pub input_error: InputError,
}

/// Returns an error for each invalid field of the documents. If there is none, it warns of each model that a
/// namespace may use under a limit on money, but that has no price.
///
/// # Errors
/// Fails if a policy, profile or tool is malformed or over the component's limits, or the host cannot finish a call.
pub fn lint_quotas(
    folder: &Folder<'_>,
    documents: &QuotaDocuments<'_>,
) -> Result<Vec<QuotaFinding>> {
    let invalid = |input_error| QuotaFinding { code: "quota-invalid", is_error: true, input_error };
    let mut findings = Vec::from_iter(documents.input_errors().map(invalid));
    let quotas = &documents.quotas;
    if !findings.is_empty()
        || quotas.book().quotas.iter().all(|entry| entry.quota.limits.cost.is_none())
    {
        return Ok(findings);
    }
    let labels = Vec::from_iter(
        folder.manifests.keys(Kind::Namespace).map(|namespace| folder.labels(namespace)),
    );
    let mut unpriced = BTreeSet::new();
    for labels in labels.chunks(Folder::BATCH) {
        let scopes = Vec::from_iter(labels.iter().cloned().map(Scope::Labels));
        let permissions = folder.effective(&scopes, Detail { sources: false, removals: false })?;
        for (permissions, selected) in permissions.into_iter().zip(quotas.select(labels)?) {
            let Some(quota) = selected.into_iter().find(|quota| quota.limits.cost.is_some()) else {
                continue;
            };
            let lacking = permissions.routes.into_iter().filter(|route| {
                route.model != "*" && quotas.price(&route.origin, &route.model).is_none()
            });
            unpriced.extend(lacking.map(|route| (quota.name.clone(), route.origin, route.model)));
        }
    }
    for entry in &quotas.book().quotas {
        let name = &entry.quota.name;
        let own = unpriced
            .range((name.clone(), String::new(), String::new())..)
            .take_while(|(quota, ..)| quota == name);
        findings.extend(own.map(|(_, origin, model)| {
            let message = format!(
                "quota `{name}` limits money, so the gateway will refuse `{}` at {}, which has no price",
                Escaped(model),
                Escaped(origin)
            );
            let input_error = InputError::new(message, "add that origin and model to a ModelPrices document");
            let input_error = input_error.at(documents.position(entry.document, "/spec/limits/cost"), "needs prices");
            QuotaFinding { code: "model-unpriced", is_error: false, input_error }
        }));
    }
    Ok(findings)
}
