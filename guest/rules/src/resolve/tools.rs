//! Applies the tool rules, which check each tool and narrow its limits by every policy.

use bumpalo::Bump;

use super::findings::{About, Findings};
use super::gather::{AskedTool, Found, Gathered, TOOL_REFS};
use super::intersection::{EntryList, Intersection};
use super::source::{FieldLocation, Sources};
use crate::api::FindingCode::*;
use crate::api::Limit;
use crate::field_error::{Checked, FieldError, absent, any_of, equal, equal_or_null, present};
use crate::json::{Texts, Value};
use crate::limits::{SIDE_EFFECTS, TOOL_BOUNDS, ToolLimits, common_hosts};
use crate::objects::catalogue::Tool;
use crate::objects::{Object, Reference};

pub struct GrantedTool<'a> {
    pub tool: &'a Object<'a, Tool<'a>>,
    pub limits: ToolLimits<'a>,
    /// The field that set each of `limits.numbers`.
    locations: [FieldLocation<'a>; 11],
    /// The location of the tool's own host list, and of each list that narrowed it.
    pub host_locations: Vec<FieldLocation<'a>>,
}

impl<'a> Gathered<'a> {
    pub fn grant_tools(&self, arena: &'a Bump, findings: &mut Findings) -> Vec<GrantedTool<'a>> {
        let grant = |asked: &AskedTool<'a>| {
            let path = format_args!("{TOOL_REFS}/{}", asked.position);
            let about = About::subject(&asked.reference).asked_at(self.run.meta.key, &path);
            self.policies.grant_tool(asked.reference, asked.tool, about, arena, findings)
        };
        self.tools.iter().filter_map(grant).collect()
    }
}

impl<'a> Intersection<'a> {
    pub fn grant_tool(
        &self,
        wanted: Reference<'a>,
        tool: Found<'a, Tool<'a>>,
        about: About<'_>,
        arena: &'a Bump,
        findings: &mut Findings,
    ) -> Option<GrantedTool<'a>> {
        let mut granted = tool
            .filter(|tool| {
                findings.check_all(ToolInvalid, tool.meta.key, about, "/spec", &tool.spec.errors())
            })
            .map(GrantedTool::new);
        let list = EntryList {
            path: "/spec/tools",
            entries: |policy| &policy.tools,
            not_listed: ToolNotInPolicy,
        };
        for policy in self.policies() {
            let Some((location, entry)) = list.limits(policy, wanted, about, findings) else {
                continue;
            };
            if findings.check_all(
                ToolLimitsInvalid,
                location.object,
                about,
                location,
                &entry.errors(),
            ) && let Some(granted) = &mut granted
            {
                granted.narrow(&entry.limits, location, wanted, arena, findings);
            }
        }
        granted
    }
}

impl<'a> GrantedTool<'a> {
    fn new(tool: &'a Object<'a, Tool<'a>>) -> Self {
        let limits = tool.spec.declared.limits;
        let location = FieldLocation::new(tool.meta.key, "/spec/limits");
        Self {
            tool,
            limits,
            locations: TOOL_BOUNDS.each_ref().map(|bound| location.field(bound.path)),
            host_locations: limits
                .hosts
                .iter()
                .map(|_| location.field("/https/allowHosts"))
                .collect(),
        }
    }

    /// Narrows the tool's limits by one policy's entry. Applies `tool-broker-mismatch`, `tool-effects-forbidden` and
    /// `no-common-host`.
    fn narrow(
        &mut self,
        entry: &ToolLimits<'a>,
        location: FieldLocation<'a>,
        wanted: Reference<'_>,
        arena: &'a Bump,
        findings: &mut Findings,
    ) {
        let about = About::subject(&wanted).asked_at(self.tool.meta.key, &"/spec/limits");
        let same_brokers =
            self.check_same_brokers(entry).map_err(|field_error| field_error.under(location));
        if !findings.check(ToolBrokerMismatch, location.object, about, same_brokers) {
            return;
        }
        if self.limits.effects == SIDE_EFFECTS {
            let allows_effects = equal(location.field("/effects"), SIDE_EFFECTS, entry.effects);
            findings.check(ToolEffectsForbidden, location.object, about, allows_effects);
        }
        let numbers = self.limits.numbers.iter_mut().zip(&mut self.locations);
        for ((number, source), (bound, max)) in numbers.zip(TOOL_BOUNDS.iter().zip(entry.numbers)) {
            if max < *number {
                (*number, *source) = (max, location.field(bound.path));
            }
        }
        if let (Some(hosts), Some(allowed)) = (self.limits.hosts, entry.hosts) {
            self.narrow_hosts(
                hosts,
                allowed,
                location.field("/https/allowHosts"),
                wanted,
                arena,
                findings,
            );
        }
    }

    /// Checks that the entry has the same broker as the tool. An entry cannot grant or remove a broker by leaving its
    /// block out.
    fn check_same_brokers(&self, entry: &ToolLimits<'_>) -> Checked {
        let own = &self.limits;
        let same_presence = |path: &str, in_tool: bool, in_entry: bool| {
            if in_tool { present(path, in_entry) } else { absent(path, in_entry) }
        };
        same_presence(
            "/artifacts",
            own.artifact_operation.is_some(),
            entry.artifact_operation.is_some(),
        )?;
        same_presence("/https", own.hosts.is_some(), entry.hosts.is_some())?;
        equal_or_null("/artifacts/operation", entry.artifact_operation, own.artifact_operation)
    }

    fn narrow_hosts(
        &mut self,
        hosts: Texts<'a>,
        allowed: Texts<'a>,
        location: FieldLocation<'a>,
        wanted: Reference<'_>,
        arena: &'a Bump,
        findings: &mut Findings,
    ) {
        if allowed.is_wildcard() || hosts.iter().all(|host| allowed.contains(host)) {
            return;
        }
        let left = common_hosts(hosts, allowed, arena);
        match self.host_locations.last() {
            Some(last) if left.is_empty() => {
                let field_error = FieldError::new(
                    location,
                    any_of(hosts.iter()),
                    Some(&Value::from(allowed).compact()),
                );
                findings.add(
                    NoCommonHost,
                    location.object,
                    About::subject(&wanted).asked_at(last.object, last),
                    field_error,
                );
            }
            _ => {
                self.limits.hosts = Some(left);
                self.host_locations.push(location);
            }
        }
    }

    pub fn sources(&self) -> Sources<'a> {
        let numbers = TOOL_BOUNDS
            .iter()
            .zip(self.locations)
            .filter(|(bound, _)| self.limits.has(bound.block));
        let hosts = self.host_locations.iter().map(|location| (Limit::HttpsHosts, *location));
        numbers.map(|(bound, location)| (bound.limit, location)).chain(hosts).collect()
    }
}
