//! The operator's quotas and prices, which are read again when their file changes.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, PoisonError, RwLock};

use anyhow::{Context, Result};
use axum::http::StatusCode;
use celln_authz::{CallSize, Check, Component, Decision, Label, ModelRequest, Quantities, Quotas};
use celln_authz_ledger::{Bill, Team, refused_quota};
use celln_authz_manifests::read_quotas_file;
use quick_cache::sync::Cache;
use serde::Deserialize;

use super::refusals::unreadable_objects;
use crate::shell::{Refusal, Settings, read_up_to};

/// The most that the reader of manifests takes.
const MAX_FILE_BYTES: usize = 64 << 20;
const MAX_NAMESPACES: usize = 8192;

pub struct QuotaFile {
    path: Option<PathBuf>,
    component: Component,
    /// What the file held when it was last read, and what was wrong with that.
    last_read: Mutex<(Vec<u8>, Option<String>)>,
    in_force: RwLock<Arc<InForce>>,
}

pub struct InForce {
    pub quotas: Quotas,
    /// By a Namespace's JSON. Selecting reads every quota, so it is done once for each version of a Namespace.
    teams: Cache<Vec<u8>, Arc<Team>>,
}

/// The quotas that a gateway's configuration names, for a command that works beside it.
pub fn configured_quotas(config: &Path, component: &Component) -> Result<Quotas> {
    let file = QuotaFile::configure(&mut Settings::read(config)?, component)?;
    Ok(file.in_force().quotas.clone())
}

impl QuotaFile {
    pub fn configure(settings: &mut Settings, component: &Component) -> Result<Self> {
        let file = Self {
            path: settings.path("quotasFile")?,
            component: component.clone(),
            last_read: Mutex::new((Vec::new(), Some("the file is empty".into()))),
            in_force: RwLock::new(InForce::new(component.read_quotas(Vec::new())?)),
        };
        file.refresh().map(|()| file)
    }

    /// After an error the old quotas are still in force.
    pub fn refresh(&self) -> Result<()> {
        let Some(path) = &self.path else { return Ok(()) };
        let refresh = || {
            let (text, fault) = &mut *self.last_read.lock().unwrap_or_else(PoisonError::into_inner);
            let now = read_up_to(path, MAX_FILE_BYTES)?;
            if now != *text {
                *fault = read_quotas_file(path, &now, &self.component)
                    .map(|quotas| {
                        *self.in_force.write().unwrap_or_else(PoisonError::into_inner) =
                            InForce::new(quotas)
                    })
                    .err()
                    .map(|problem| problem.to_string());
                *text = now;
            }
            fault.clone().map_or(Ok(()), |fault| Err(anyhow::Error::msg(fault)))
        };
        refresh().with_context(|| format!("`quotasFile`: cannot use `{}`", path.display()))
    }

    pub fn in_force(&self) -> Arc<InForce> {
        Arc::clone(&self.in_force.read().unwrap_or_else(PoisonError::into_inner))
    }
}

impl InForce {
    fn new(quotas: Quotas) -> Arc<Self> {
        Arc::new(Self { quotas, teams: Cache::new(MAX_NAMESPACES) })
    }

    /// `namespace` is the JSON of a Namespace that the live route check has accepted.
    fn team(&self, namespace: &[u8]) -> Result<Arc<Team>, Refusal> {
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
            let quotas = self.quotas.select(std::slice::from_ref(&labels))?.concat();
            Ok(Arc::new(Team::new(metadata.name, &labels, quotas)))
        })
    }

    /// What any call of this run must hold at least. A model with no price is left for the call to refuse.
    pub fn smallest_bill(
        &self,
        namespace: &[u8],
        Decision { route, .. }: &Decision,
        component: &Component,
    ) -> Result<Bill, Refusal> {
        let call = CallSize { body_bytes: 0, has_media: false, output_tokens: 1 };
        let price = self.quotas.price(&route.endpoint_origin, &route.model);
        let worst_case = component.worst_case(call, price, &[])?;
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
    ) -> Result<Bill, Refusal> {
        let (team, route) = (self.team(namespace)?, &decision.route);
        let price = self.quotas.price(&route.endpoint_origin, &route.model);
        let call = CallSize {
            body_bytes: request.body.len() as u64,
            has_media: request.has_media,
            output_tokens: request.output_tokens.unsigned_abs(),
        };
        let worst_case = component
            .worst_case(call, price, &team.quotas)
            .map_err(|error| unbounded(error, &team))?;
        Ok(Bill { team, price: price.cloned().zip(self.quotas.book.currency.clone()), worst_case })
    }
}

/// Names the quota under which a call has no known worst case.
fn unbounded(error: celln_authz::Error, team: &Team) -> Refusal {
    let celln_authz::Error::Refused(
        refusal @ celln_authz::Refusal { check: Check::QuotaBound, .. },
    ) = &error
    else {
        return error.into();
    };
    let Some((index, lacking)) = refused_quota(&refusal.path) else { return error.into() };
    let cause = match lacking {
        "price" => "limits money, and this model has no price",
        _ => "limits input or money, and inline media needs `maxInputTokens` in this model's price",
    };
    Refusal::new(
        StatusCode::FORBIDDEN,
        refusal.reason.name(),
        format!("quota `{}` {cause}", team.quotas[index].name),
    )
}
