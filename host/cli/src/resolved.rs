//! Serialises the resolver's verdict, so that it has the same members in every command's JSON.

use celln_authz::{Denial, Resolution};
use celln_authz_authoring::runtime_limits_json;
use serde::Serialize;
use serde_json::Value;
use serde_json::value::RawValue;

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Resolved<'a> {
    outcome: &'static str,
    #[serde(skip_serializing_if = "Option::is_none")]
    reason: Option<&'static str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    decision: Option<&'a RawValue>,
    #[serde(skip_serializing_if = "Option::is_none")]
    runtime_limits: Option<Value>,
}

impl<'a> Resolved<'a> {
    pub fn of(verdict: &'a Result<Resolution, Denial>) -> serde_json::Result<Self> {
        let accepted = verdict.as_ref().ok();
        Ok(Self {
            outcome: if accepted.is_some() { "accept" } else { "reject" },
            reason: verdict.as_ref().err().map(|denial| denial.reason.name()),
            decision: accepted
                .map(|accepted| serde_json::from_str(&accepted.canonical))
                .transpose()?,
            runtime_limits: accepted.map(|accepted| runtime_limits_json(&accepted.runtime_limits)),
        })
    }
}
