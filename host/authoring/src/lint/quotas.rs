//! What is wrong with quotas and prices. These are no Kubernetes objects, so each finding has a position.

use std::collections::BTreeSet;

use anyhow::Result;
use celln_authz::{Detail, Escaped, Kind, Scope};
use celln_authz_manifests::{InputError, QuotaDocuments};

use crate::Folder;

pub struct QuotaFinding {
    pub code: &'static str,
    pub is_error: bool,
    pub input_error: InputError,
}

pub fn lint_quotas(
    folder: &Folder<'_>,
    documents: &QuotaDocuments<'_>,
) -> Result<Vec<QuotaFinding>> {
    let fault = |input_error| QuotaFinding { code: "quota-invalid", is_error: true, input_error };
    let mut findings = Vec::from_iter(documents.input_errors().map(fault));
    let quotas = &documents.quotas;
    if !findings.is_empty()
        || quotas.book.quotas.iter().all(|entry| entry.quota.limits.cost.is_none())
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
    for entry in &quotas.book.quotas {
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
