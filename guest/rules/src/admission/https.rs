//! Works out the allowances of the HTTPS broker. Each HTTP method has an allowance of its own.

use bumpalo::Bump;

use super::brokers::least;
use super::material::Body;
use crate::api::{Dialect, HttpsLimits, Limit, PostLimits};
use crate::field_error::{Checked, FieldError, equal, items, named};
use crate::limits::{ToolLimits, common_hosts};

const MAX_POST_BODY_BYTES: i64 = 4096;

/// The HTTP method of a tool. A decision names no method, so the tool's entry point determines it.
#[derive(Clone, Copy, PartialEq)]
pub enum Method {
    Get,
    Post,
}

impl Method {
    pub const ALL: [Self; 2] = [Self::Get, Self::Post];

    /// Returns the method that an entry point uses. The path of an error is relative to the tool's spec.
    pub fn of(entry_point: &str) -> Result<Self, FieldError> {
        named("/entryPoint", entry_point, &Self::ALL, Self::entry_point)
    }

    /// Checks that the dialect allows this method. The contract allows only GET.
    pub fn check_allowed(self, dialect: Dialect) -> Checked {
        match dialect {
            Dialect::ContractV1 => {
                equal("/entryPoint", self.entry_point(), Self::Get.entry_point())
            }
            Dialect::Sympozium012 => Ok(()),
        }
    }

    pub fn entry_point(self) -> &'static str {
        match self {
            Self::Get => "/https-fetch",
            Self::Post => "/https-post-json",
        }
    }
}

/// Returns the allowances for GET and for POST.
pub fn allowances<'a>(
    body: &Body<'a>,
    arena: &'a Bump,
) -> Result<(Option<HttpsLimits>, Option<PostLimits>), FieldError> {
    let post = combine(body, Method::Post, arena)?.and_then(|limits| {
        let max_body_bytes = limits.get(Limit::ToolArgumentBytes).min(MAX_POST_BODY_BYTES);
        Some(PostLimits { https: limits.to_api().https?, max_body_bytes })
    });
    Ok((combine(body, Method::Get, arena)?.and_then(|limits| limits.to_api().https), post))
}

/// Returns the lowest numbers and the common hosts of the tools that use this method.
fn combine<'a>(
    body: &Body<'a>,
    method: Method,
    arena: &'a Bump,
) -> Result<Option<ToolLimits<'a>>, FieldError> {
    let tools = body.decision.members().tools.iter().zip(&body.material.tools);
    let limits = tools
        .filter(|(_, (_, spec))| spec.artifact.entry_point == method.entry_point())
        .map(|(signed, _)| signed.limits)
        .filter(|limits| limits.hosts.is_some());
    let hosts = limits
        .clone()
        .filter_map(|limits| limits.hosts)
        .reduce(|left, right| common_hosts(left, right, arena));
    hosts.map_or(Ok(()), |hosts| items("/decision/tools", hosts.len(), 1..=16))?;
    Ok(limits.reduce(least).map(|least| ToolLimits { hosts, ..least }))
}
