//! Warns of what admission or the gateway would refuse in a run that the policies allow. Only refusals that depend on
//! the closure, on the executor's brokers or on an operator's own settings cannot be foreseen here.

use bumpalo::Bump;

use super::findings::{About, Findings};
use super::finish::Granted;
use super::gather::{Gathered, TOOL_REFS};
use super::tools::GrantedTool;
use crate::admission::{HOST_TOOL_MILLIS, Method, check_no_credential};
use crate::api::FindingCode::*;
use crate::api::{Dialect, Form, Limit, Protocol, Request};
use crate::decision::incarnation;
use crate::field_error::{FieldError, any_of, at_most, bytes, equal, items, signed};
use crate::json::{MAX_DEPTH, MAX_DOCUMENT_BYTES, Path, Texts, Value};
use crate::limits::common_hosts;
use crate::objects::catalogue::Tool;
use crate::objects::connection::Connection;
use crate::objects::{Meta, Object, parameters};

/// The levels of nesting in a prepare body above a profile's or an AgentRuntime's spec. `TOOL_LEVELS` is the same count
/// for a tool's spec.
const RUNTIME_LEVELS: usize = 4;
const TOOL_LEVELS: usize = 6;
/// An upper bound on the bytes of a prepare body, apart from its specs and its two copies of the decision.
const OTHER_BYTES: usize = 128 << 10;

impl<'a> Gathered<'a> {
    pub fn warn_of_host(
        &self,
        granted: &Granted<'a>,
        request: &Request,
        arena: &'a Bump,
        findings: &mut Findings,
    ) {
        let run = &self.run.meta;
        if self.connection.is_none() {
            let count = items(TOOL_REFS, granted.tools.len(), 1..=1);
            findings.check(HostNeedsOneTool, run.key, About::NOTHING, count);
        }
        self.connection.into_iter().for_each(|connection| warn_of_parameters(connection, findings));
        self.warn_of_small_turn_cap(&granted.budget, findings);
        for granted in &granted.tools {
            warn_of_tool(granted.tool, self.policies.dialect, findings);
        }
        for method in Method::ALL {
            warn_of_disjoint_hosts(&granted.tools, method, arena, findings);
        }
        self.runtime_objects().for_each(|meta| warn_of_spec(meta, RUNTIME_LEVELS, findings));
        let given = request.incarnation.as_ref().and(granted.incarnation.as_ref());
        if let Some((given, namespace)) = given.zip(self.namespace) {
            let is_derived = incarnation(&request.cluster_id, namespace.uid, run.uid)
                .and_then(|derived| equal("", given, &derived));
            findings.check(HostRefusesIncarnation, run.key, About::NOTHING, is_derived);
        }
    }

    /// Warns if the prepare body would be too large. `operation` is called only if an estimate shows that it could be.
    pub fn warn_of_size(
        &self,
        granted: &Granted<'a>,
        decision: &str,
        operation: impl FnOnce() -> Option<String>,
        findings: &mut Findings,
    ) {
        let sent =
            || self.runtime_objects().chain(granted.tools.iter().map(|granted| &granted.tool.meta));
        let size =
            |meta: &&Meta<'_>| meta.canonical_spec().map_or(0, str::len) + 2 * meta.uid.len();
        let most = sent().map(|meta| size(&meta)).sum::<usize>() + 2 * decision.len() + OTHER_BYTES;
        if let Some(largest) = sent().max_by_key(size).filter(|_| signed(most) > MAX_DOCUMENT_BYTES)
        {
            let envelope = r#"{"decision":,"operation":}"#.len();
            let length = envelope + decision.len() + operation().map_or(0, |text| text.len());
            let fits = bytes("/spec", length, 0..=MAX_DOCUMENT_BYTES);
            findings.check(HostRefusesSize, largest.key, About::NOTHING, fits);
        }
    }

    fn runtime_objects(&self) -> impl Iterator<Item = &'a Meta<'a>> {
        let wrapper = self.wrapper.map(|wrapper| &wrapper.meta);
        wrapper.into_iter().chain(self.profile.map(|profile| &profile.meta))
    }
}

/// Warns of each parameter that the gateway would not forward. Call it only for a valid connection, or a barred name
/// would be reported twice.
pub fn warn_of_parameters(connection: &Object<'_, Connection<'_>>, findings: &mut Findings) {
    let spec = &connection.spec;
    if let (Some(members), Ok(protocol)) = (spec.parameters, Protocol::named("", spec.protocol)) {
        let errors = parameters::forwarding_errors(members, protocol, &[], spec.request_tokens());
        let key = connection.meta.key;
        findings.check_all(ParameterNotAllowed, key, About::NOTHING, "/spec/parameters", &errors);
    }
}

pub fn warn_of_tool(tool: &Object<'_, Tool<'_>>, dialect: Dialect, findings: &mut Findings) {
    let key = tool.meta.key;
    let spec = &tool.spec;
    let about = About::subject(&tool.meta.key.name);
    let timeout = spec.declared.limits.get(Limit::ToolTimeout);
    findings.check(
        HostRefusesTool,
        key,
        about,
        at_most("/spec/limits/timeoutMillis", timeout, HOST_TOOL_MILLIS),
    );
    if spec.declared.limits.hosts.is_some() {
        let (about, checked) = match Method::of(spec.artifact.entry_point) {
            Ok(method) => (about.allowed_in(Dialect::Sympozium012), method.check_allowed(dialect)),
            Err(field_error) => (about, Err(field_error)),
        };
        findings.check(
            HostRefusesTool,
            key,
            about,
            checked.map_err(|field_error| field_error.under("/spec")),
        );
    }
    warn_of_spec(&tool.meta, TOOL_LEVELS, findings);
}

fn warn_of_disjoint_hosts<'a>(
    tools: &[GrantedTool<'a>],
    method: Method,
    arena: &'a Bump,
    findings: &mut Findings,
) {
    let mut common = None::<Texts<'a>>;
    for granted in tools {
        let has_method = granted.tool.spec.artifact.entry_point == method.entry_point();
        let Some(hosts) = granted.limits.hosts.filter(|_| has_method) else { continue };
        let before = common.unwrap_or(hosts);
        let left = common.insert(common_hosts(before, hosts, arena));
        if let Some(location) = granted.host_locations.last().filter(|_| left.is_empty()) {
            let field_error = FieldError::new(
                location,
                any_of(before.iter()),
                Some(&Value::from(hosts).compact()),
            );
            let about = About::subject(&granted.tool.meta.key.name);
            return findings.add(HostNeedsCommonHost, location.object, about, field_error);
        }
    }
}

fn warn_of_spec(meta: &Meta<'_>, levels_above: usize, findings: &mut Findings) {
    let storable = if levels_above + meta.raw_spec.depth() > MAX_DEPTH {
        Err(FieldError::unshown("/spec", Form::Shallow))
    } else {
        check_no_credential(meta.raw_spec, &Path::Root.member("spec"))
    };
    findings.check(HostRefusesSpec, meta.key, About::NOTHING, storable);
}
