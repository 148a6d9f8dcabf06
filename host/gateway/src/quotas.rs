//! The operator's quotas and prices, which are read again when their file changes.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;

use anyhow::{Context, Result};
use axum::http::StatusCode;
use celln_authz::{CallSize, Check, Component, Decision, Label, ModelRequest, Quantities, Quotas};
use celln_authz_manifests::read_quotas_file;
use celln_authz_server::{ErrorReply, Watched, Watcher, read_up_to, settings};
use quick_cache::sync::Cache;
use serde::Deserialize;

use crate::ledger::{Bill, Team, refused_quota};
use crate::refusals::{refused, unreadable_objects};
use crate::settings::QuotaSettings;

/// The size of the largest file that the reader of manifests takes.
const MAX_FILE_BYTES: usize = 64 << 20;
const MAX_NAMESPACES: usize = 8192;

pub struct LoadedQuotas {
    pub quotas: Quotas,
    /// The teams, keyed by their Namespace's JSON. Selecting reads every quota, so it is done once for each version of
    /// a Namespace.
    teams: Cache<Vec<u8>, Arc<Team>>,
}

/// Reads the quotas that a gateway's configuration names, for a command that works beside it.
///
/// # Errors
/// The configuration or the quotas file cannot be read, or is invalid.
pub fn configured_quotas(config: &Path, component: &Component) -> Result<Quotas> {
    read(settings::read_part::<QuotaSettings>(config)?.quotas_file.as_deref(), component)
}

pub fn watch(
    settings: &QuotaSettings,
    component: &Component,
    files: &mut Watcher,
) -> Result<Watched<LoadedQuotas>> {
    let file = settings.quotas_file.clone();
    let component = component.clone();
    files.watch(Vec::from_iter(file.clone()), move || {
        Ok(LoadedQuotas {
            quotas: read(file.as_deref(), &component)?,
            teams: Cache::new(MAX_NAMESPACES),
        })
    })
}

fn read(file: Option<&Path>, component: &Component) -> Result<Quotas> {
    let Some(file) = file else { return Ok(component.read_quotas(Vec::new())?) };
    let quotas = read_up_to(file, MAX_FILE_BYTES).and_then(|text| {
        anyhow::ensure!(!text.is_empty(), "the file is empty");
        // Only the text is kept, because a caller would show an `InputError` by itself and leave out the setting's
        // name.
        read_quotas_file(file, &text, component)
            .map_err(|input_error| anyhow::Error::msg(input_error.to_string()))
    });
    quotas.with_context(|| format!("`quotasFile`: cannot use `{}`", file.display()))
}

impl LoadedQuotas {
    /// Returns a namespace's team. `namespace` is the JSON of a Namespace that the live route check has accepted.
    fn team(&self, namespace: &[u8]) -> Result<Arc<Team>, ErrorReply> {
        #[derive(Deserialize)]
        struct Namespace {
            metadata: Metadata,
        }
        #[derive(Deserialize)]
        struct Metadata {
            name: String,
            labels: Option<BTreeMap<String, String>>,
        }
        self.teams.get_or_insert_with(namespace, || {
            let Namespace { metadata } = serde_json::from_slice(namespace)
                .map_err(|error| unreadable_objects(error.into()))?;
            let labels = Vec::from_iter(
                metadata.labels.into_iter().flatten().map(|(key, value)| Label { key, value }),
            );
            let quotas =
                self.quotas.select(std::slice::from_ref(&labels)).map_err(refused)?.concat();
            Ok(Arc::new(Team::new(metadata.name, &labels, quotas)))
        })
    }

    /// Returns the least that any call of this run must hold. A model with no price is not refused here, but when it is
    /// called.
    pub fn smallest_bill(
        &self,
        namespace: &[u8],
        Decision { route, .. }: &Decision,
        component: &Component,
    ) -> Result<Bill, ErrorReply> {
        let call = CallSize { body_bytes: 0, has_media: false, output_tokens: 1 };
        let price = self.quotas.price(&route.endpoint_origin, &route.model);
        let worst_case = component.worst_case(call, price, &[]).map_err(refused)?;
        let worst_case =
            Quantities { cost: worst_case.cost.max(price.is_none().into()), ..worst_case };
        Ok(Bill { team: self.team(namespace)?, price: None, worst_case })
    }

    pub fn bill(
        &self,
        namespace: &[u8],
        decision: &Decision,
        request: &ModelRequest,
        component: &Component,
    ) -> Result<Bill, ErrorReply> {
        let team = self.team(namespace)?;
        let route = &decision.route;
        let price = self.quotas.price(&route.endpoint_origin, &route.model);
        let call = CallSize {
            body_bytes: request.body.len() as u64,
            has_media: request.has_media,
            output_tokens: request.output_tokens.unsigned_abs(),
        };
        let worst_case = component
            .worst_case(call, price, &team.quotas)
            .map_err(|error| unbounded(error, &team))?;
        Ok(Bill {
            team,
            price: price.cloned().zip(self.quotas.book().currency.clone()),
            worst_case,
        })
    }
}

/// Turns an error into a reply. If a quota needs a worst case that the call does not have, the reply names the quota.
fn unbounded(error: celln_authz::Error, team: &Team) -> ErrorReply {
    let celln_authz::Error::Refused(
        refusal @ celln_authz::Refusal { check: Check::QuotaBound, .. },
    ) = &error
    else {
        return refused(error);
    };
    let Some((index, lacking)) = refused_quota(&refusal.path) else { return refused(error) };
    let Some(quota) = team.quotas.get(index) else { return refused(error) };
    let cause = match lacking {
        "price" => "limits money, and this model has no price",
        _ => "limits input or money, and inline media needs `maxInputTokens` in this model's price",
    };
    ErrorReply::new(
        StatusCode::FORBIDDEN,
        refusal.reason.name(),
        format!("quota `{}` {cause}", quota.name),
    )
}
