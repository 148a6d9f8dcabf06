//! Warnings about single values that are valid but unwise.

use std::net::IpAddr;

use celln_authz::{DEFAULT_REQUEST_TOKENS, Escaped, Kind, ObjectKey, field_name};
use serde_json::Value;

use super::{Lint, place};
use crate::schema::{schema_of, unknown_key};

const INTERNAL_SUFFIXES: [&str; 6] =
    [".svc", ".local", ".internal", ".localhost", ".localdomain", ".home.arpa"];

impl Lint<'_> {
    pub fn check_hazards(&mut self) {
        let manifests = self.folder.manifests;
        for tool in manifests.keys(Kind::ClusterCellnTool) {
            self.check_hosts(tool, "/spec/limits/https/allowHosts");
        }
        for connection in manifests.keys(Kind::ModelConnection) {
            self.check_scheme(
                connection,
                "/spec/endpoint".into(),
                &manifests.value(connection, "/spec/endpoint"),
            );
        }
        for policy in manifests.keys(Kind::CellnExecutionPolicy) {
            for index in 0..manifests.length(policy, "/spec/tools") {
                self.check_hosts(policy, &format!("/spec/tools/{index}/limits/https/allowHosts"));
            }
            for index in 0..manifests.length(policy, "/spec/routes") {
                let path = format!("/spec/routes/{index}/endpointOrigins");
                items(&manifests.value(policy, &path)).for_each(|(index, origin)| {
                    self.check_scheme(policy, format!("{path}/{index}"), origin)
                });
            }
            self.check_budget(policy);
        }
        for (kind, path) in [
            (Kind::ClusterCellnTool, "/spec/limits"),
            (Kind::CellnRuntimeProfile, "/spec/limits"),
            (Kind::AgentRuntime, "/spec/cellnLimits"),
        ] {
            manifests.keys(kind).for_each(|object| self.check_keys(object, path));
        }
    }

    /// Warns of an unknown key among some limits. The resolver ignores an unknown key outside a policy, so a misspelt
    /// limit would be lost.
    fn check_keys(&mut self, object: &ObjectKey, path: &str) {
        let schema = schema_of(object.kind)
            .pointer(&path.replace('/', "/properties/"))
            .unwrap_or(&Value::Null);
        if let Some(key) =
            unknown_key(&self.folder.manifests.value(object, path), &Value::Null, schema)
                .map(|key| format!("{path}{key}"))
        {
            let words = [
                format!(
                    "{object} has the unknown key `{}`, which limits nothing",
                    field_name(&key)
                ),
                "unknown key".into(),
                "correct its spelling or indentation, or remove it".into(),
            ];
            self.warn("limit-key-unknown", place(object, key), words);
        }
    }

    fn check_hosts(&mut self, object: &ObjectKey, path: &str) {
        for (index, host) in items(&self.folder.manifests.value(object, path)) {
            let host = host.as_str().unwrap_or_default();
            let (code, what) = match host {
                "*" => ("host-wildcard", "every host"),
                _ if is_address(host) => ("host-ip-address", "an IP address"),
                _ if INTERNAL_SUFFIXES.iter().any(|suffix| host.ends_with(suffix))
                    || host.contains(".svc.") =>
                {
                    ("host-internal", "a name inside the cluster or its network")
                }
                _ => continue,
            };
            let message =
                format!("{object} lets a tool fetch from `{}`, which is {what}", Escaped(host));
            self.warn(
                code,
                place(object, format!("{path}/{index}")),
                [
                    message,
                    what.into(),
                    "list the public names that the tool needs: a model chooses its URLs".into(),
                ],
            );
        }
    }

    fn check_scheme(&mut self, object: &ObjectKey, path: String, url: &Value) {
        if url.as_str().is_some_and(|url| url.to_ascii_lowercase().starts_with("http://")) {
            let words = [
                format!("{object} lets prompts and answers travel over plain HTTP"),
                "not encrypted".into(),
                "use `https://`".into(),
            ];
            self.warn("plain-http", place(object, path), words);
        }
    }

    fn check_budget(&mut self, policy: &ObjectKey) {
        let [lifecycles, ceilings] = ["/spec/lifecycles", "/spec/ceilings"]
            .map(|path| self.folder.manifests.value(policy, path));
        let ceiling_of = |name: &str| ceilings.get(name).and_then(Value::as_i64).unwrap_or(0);
        let allows = |name| items(&lifecycles).any(|(_, listed)| listed == name);
        let turns = if allows("enduring") {
            ceiling_of("maxTurns")
        } else {
            allows("harness-one-shot").into()
        };
        for (name, each) in [("maxModelRequests", 1), ("maxOutputTokens", DEFAULT_REQUEST_TOKENS)] {
            let ceiling = ceiling_of(name);
            let paid_for = ceiling / each;
            // A ceiling below 1 is already reported as an error.
            if ceiling >= 1 && paid_for < turns {
                let message = format!(
                    "{policy} allows {turns} turns, but its `{name}` pays for {paid_for}, at one request of {DEFAULT_REQUEST_TOKENS} tokens each"
                );
                let help = format!(
                    "raise `{name}` to at least {}, or lower `maxTurns`",
                    turns.saturating_mul(each)
                );
                self.warn(
                    "budget-short-of-turns",
                    place(policy, format!("/spec/ceilings/{name}")),
                    [message, format!("pays for {paid_for} turns"), help],
                );
            }
        }
    }
}

/// Returns whether a host is an IP address. URL parsers also read `10.1` and `0x7f.1` as addresses, because their
/// last label is a number.
fn is_address(host: &str) -> bool {
    let last = host.rsplit('.').next().unwrap_or_default();
    host.parse::<IpAddr>().is_ok()
        || last.starts_with("0x")
        || (!last.is_empty() && last.bytes().all(|byte| byte.is_ascii_digit()))
}

fn items(list: &Value) -> impl Iterator<Item = (usize, &Value)> {
    list.as_array().into_iter().flatten().enumerate()
}
