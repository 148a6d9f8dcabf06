//! An accepted run for people: what it may do, and which line set each limit.

use std::fmt::Display;

use celln_authz::{Escaped, Kind, Limit, Parent, Place, Resolution, Route, Tool};

use super::assumptions::Assumption;
use super::{Evaluation, units};
use crate::output::{count, faint, strong};
use crate::time;

const MAX_POLICIES_NAMED: usize = 8;

impl Evaluation<'_> {
    pub fn accepted(&self, resolution: &Resolution) -> String {
        let mut table = Table { evaluation: self, resolution, rows: Vec::new() };
        table.summary();
        table.budget();
        table.runtime();
        (0..).zip(&resolution.tools).for_each(|(index, tool)| table.tool(index, tool));
        table.render()
    }
}

struct Table<'a> {
    evaluation: &'a Evaluation<'a>,
    resolution: &'a Resolution,
    rows: Vec<Row>,
}

enum Row {
    Line(String),
    Limit { name: &'static str, value: String, source: Source },
}

#[derive(Default)]
struct Source {
    object: String,
    position: String,
}

impl Table<'_> {
    fn summary(&mut self) {
        let decision = &self.resolution.decision;
        let class = match (&decision.parent, &decision.route.model_connection_uid) {
            (Some(Parent { turn_id: Some(_), .. }), _) => "enduring, a follow-up turn",
            (Some(_), _) => "enduring",
            (None, Some(_)) => "harness-one-shot",
            (None, None) => "direct-one-shot",
        };
        let mut policies = self.names(Kind::CellnExecutionPolicy);
        if policies.len() > MAX_POLICIES_NAMED {
            let more = format!("and {} more", policies.len() - MAX_POLICIES_NAMED);
            policies.splice(MAX_POLICIES_NAMED.., [more]);
        }
        self.fact("lifecycle", class);
        self.fact("policies", policies.join(", "));
        self.route(&decision.route);
        let (admission, budget) = (decision.windows.admission_deadline, &decision.budget);
        self.fact(
            "deadlines",
            format_args!(
                "admit by {}, finish by {}",
                time::show(admission),
                time::show(budget.turn_deadline)
            ),
        );
        if decision.parent.is_some() {
            self.fact("", format_args!("the lease ends at {}", time::show(budget.parent_deadline)));
        }
        let assumptions = self.evaluation.assumptions();
        let has = |code| assumptions.iter().filter(|assumption| assumption.code == code).count();
        let secret =
            (has(Assumption::SECRET_EXISTS) > 0).then(|| "that the Secret exists".to_owned());
        let stand_ins = Some(has(Assumption::STAND_IN)).filter(|number| *number > 0);
        let assumed: Vec<_> = secret
            .into_iter()
            .chain(
                (has(Assumption::SAME_TOOLS) > 0)
                    .then(|| "that no tool was published again".into()),
            )
            .chain(
                stand_ins
                    .map(|number| format!("stand-in identities for {}", count(number, "object"))),
            )
            .collect();
        if !assumed.is_empty() {
            self.fact("assumed", assumed.join("; "));
        }
    }

    fn route(&mut self, route: &Route) {
        if route.model_connection_uid.is_none() {
            return self.fact("model", "none");
        }
        let Route { model, provider, protocol, endpoint_origin, .. } = route;
        self.fact(
            "model",
            format_args!("{} from {provider}, {protocol} at {endpoint_origin}", Escaped(model)),
        );
        let source = route.credential_source.as_ref();
        self.fact(
            "key",
            source.map_or("none".into(), |source| {
                format!("{} in Secret {}", source.secret_key, source.secret_name)
            }),
        );
    }

    fn budget(&mut self) {
        let decision = &self.resolution.decision;
        let (budget, now) = (&decision.budget, decision.windows.issued_at);
        let deadline = |deadline| units::seconds(deadline - now);
        self.heading("budget", "");
        if decision.route.model_connection_uid.is_some() {
            self.limit("requests", budget.run_cap.requests, Limit::RunRequests, None);
            self.limit("output tokens", budget.run_cap.output_tokens, Limit::RunOutputTokens, None);
        }
        if decision.parent.is_some() {
            self.limit("lease", deadline(budget.parent_deadline), Limit::ParentDeadline, None);
            self.limit("turns", budget.max_turns, Limit::MaxTurns, None);
        }
        if budget.turn_cap != budget.run_cap {
            self.limit("turn requests", budget.turn_cap.requests, Limit::TurnRequests, None);
            self.limit("turn tokens", budget.turn_cap.output_tokens, Limit::TurnOutputTokens, None);
        }
        self.limit("turn time", deadline(budget.turn_deadline), Limit::TurnDeadline, None);
    }

    fn runtime(&mut self) {
        let limits = &self.resolution.runtime_limits;
        self.heading("runtime", self.names(Kind::CellnRuntimeProfile).concat());
        self.limit("time", units::millis(limits.timeout_millis), Limit::RuntimeTimeout, None);
        self.limit("memory", units::bytes(limits.memory_bytes), Limit::RuntimeMemory, None);
        self.limit("task", units::bytes(limits.task_bytes), Limit::RuntimeTaskBytes, None);
        self.limit("output", units::bytes(limits.output_bytes), Limit::RuntimeOutputBytes, None);
    }

    fn tool(&mut self, index: u32, Tool { name, revision, limits, .. }: &Tool) {
        let effects =
            if limits.effects == "none" { "no side effects" } else { "external side effects" };
        let broker = limits
            .artifacts
            .as_ref()
            .map(|artifacts| format!(", may {} artifacts", artifacts.operation));
        self.heading(
            "tool",
            format_args!(
                "{}@{}: {effects}{}",
                Escaped(name),
                Escaped(revision),
                broker.unwrap_or_default()
            ),
        );
        let tool = Some(index);
        self.limit("time", units::millis(limits.timeout_millis), Limit::ToolTimeout, tool);
        self.limit("memory", units::bytes(limits.memory_bytes), Limit::ToolMemory, tool);
        self.limit(
            "arguments",
            units::bytes(limits.argument_bytes),
            Limit::ToolArgumentBytes,
            tool,
        );
        self.limit("output", units::bytes(limits.output_bytes), Limit::ToolOutputBytes, tool);
        if let Some(artifacts) = &limits.artifacts {
            self.limit("operations", artifacts.max_operations, Limit::ArtifactOperations, tool);
            self.limit("files", artifacts.max_files, Limit::ArtifactFiles, tool);
            self.limit(
                "file size",
                units::bytes(artifacts.max_file_bytes),
                Limit::ArtifactFileBytes,
                tool,
            );
            self.limit(
                "total size",
                units::bytes(artifacts.max_total_bytes),
                Limit::ArtifactTotalBytes,
                tool,
            );
        }
        if let Some(https) = &limits.https {
            // A host to a line, beside the lists that narrowed them, the last first.
            let mut sources = self.sources(Limit::HttpsHosts, tool);
            for line in 0..https.allow_hosts.len().max(sources.len().saturating_sub(1)) {
                let value = https.allow_hosts.get(line).cloned().unwrap_or_default();
                let source = if line == 0 || sources.len() > 1 { sources.pop() } else { None };
                self.rows.push(Row::Limit {
                    name: if line == 0 { "hosts" } else { "" },
                    value,
                    source: source.unwrap_or_default(),
                });
            }
            self.limit("fetches", https.max_requests, Limit::HttpsRequests, tool);
            self.limit(
                "fetch size",
                units::bytes(https.max_response_bytes),
                Limit::HttpsResponseBytes,
                tool,
            );
            self.limit(
                "fetch time",
                units::millis(https.timeout_millis),
                Limit::HttpsTimeout,
                tool,
            );
        }
    }

    fn fact(&mut self, name: &str, value: impl Display) {
        self.rows.push(Row::Line(format!("{name:<9}  {value}")));
    }

    fn heading(&mut self, name: &str, detail: impl Display) {
        self.rows.push(Row::Line(format!("{} {detail}", strong(name)).trim_end().into()));
    }

    fn limit(&mut self, name: &'static str, value: impl Display, limit: Limit, tool: Option<u32>) {
        let source = self.sources(limit, tool).pop().unwrap_or_default();
        self.rows.push(Row::Limit { name, value: value.to_string(), source });
    }

    fn sources(&self, limit: Limit, tool: Option<u32>) -> Vec<Source> {
        let sources = self
            .resolution
            .sources
            .iter()
            .filter(|source| (source.limit, source.tool) == (limit, tool));
        sources
            .filter_map(|source| {
                let object = &self.resolution.read_set.get(source.object as usize)?.object;
                let position = self
                    .evaluation
                    .position(&Place { object: object.clone(), path: source.path.clone() })?;
                Some(Source {
                    object: format!("{} {}", object.kind.noun(), Escaped(&object.name)),
                    position: format!("{}:{}", Escaped(&position.file), position.line),
                })
            })
            .collect()
    }

    fn names(&self, kind: Kind) -> Vec<String> {
        let objects = self.resolution.read_set.iter().map(|read| &read.object);
        objects
            .filter(|object| object.kind == kind)
            .map(|object| Escaped(&object.name).to_string())
            .collect()
    }

    fn render(&self) -> String {
        let (mut value_width, mut object_width) = (0, 0);
        for row in &self.rows {
            if let Row::Limit { value, source, .. } = row {
                value_width = value_width.max(value.len());
                object_width = object_width.max(source.object.chars().count());
            }
        }
        let lines = self.rows.iter().map(|row| match row {
            Row::Line(line) => format!("  {line}"),
            Row::Limit { name, value, source } if source.object.is_empty() => {
                format!("    {name:<13}  {value}")
            }
            Row::Limit { name, value, source: Source { object, position } } => {
                format!(
                    "    {name:<13}  {value:<value_width$}  {object:<object_width$}  {}",
                    faint(position)
                )
            }
        });
        lines.collect::<Vec<_>>().join("\n")
    }
}
