//! Describes an accepted run for people: what it may do, and which line set each limit.

use celln_authz::{Amount, Escaped, Kind, Limit, Parent, Place, Resolution, Route, Tool};

use super::Evaluation;
use super::assumptions::Assumption;
use crate::output::{count, some_of};
use crate::table::Table;
use crate::time;

impl Evaluation<'_> {
    pub fn accepted(&self, resolution: &Resolution) -> String {
        let mut sheet =
            Sheet { evaluation: self, resolution, table: Table::new(self.places.manifests) };
        sheet.summary();
        sheet.budget();
        sheet.runtime();
        (0..).zip(&resolution.tools).for_each(|(index, tool)| sheet.tool(index, tool));
        sheet.table.render()
    }
}

struct Sheet<'a> {
    evaluation: &'a Evaluation<'a>,
    resolution: &'a Resolution,
    table: Table<'a>,
}

impl Sheet<'_> {
    fn summary(&mut self) {
        let decision = &self.resolution.decision;
        let class = match (&decision.parent, &decision.route.model_connection_uid) {
            (Some(Parent { turn_id: Some(_), .. }), _) => "enduring, a follow-up turn",
            (Some(_), _) => "enduring",
            (None, Some(_)) => "harness-one-shot",
            (None, None) => "direct-one-shot",
        };
        let policies = some_of(self.names(Kind::CellnExecutionPolicy).iter());
        self.table.fact("lifecycle", class);
        self.table.fact("policies", policies);
        self.route(&decision.route);
        let admission = decision.windows.admission_deadline;
        let budget = &decision.budget;
        self.table.fact(
            "deadlines",
            format_args!(
                "admit by {}, finish by {}",
                time::show(admission),
                time::show(budget.turn_deadline)
            ),
        );
        if decision.parent.is_some() {
            self.table
                .fact("", format_args!("the lease ends at {}", time::show(budget.parent_deadline)));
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
            self.table.fact("assumed", assumed.join("; "));
        }
    }

    fn route(&mut self, route: &Route) {
        if route.model_connection_uid.is_none() {
            return self.table.fact("model", "none");
        }
        let Route { model, provider, protocol, endpoint_origin, .. } = route;
        self.table.fact(
            "model",
            format_args!("{} from {provider}, {protocol} at {endpoint_origin}", Escaped(model)),
        );
        let source = route.credential_source.as_ref();
        self.table.fact(
            "key",
            source.map_or("none".into(), |source| {
                format!("{} in Secret {}", source.secret_key, source.secret_name)
            }),
        );
    }

    fn budget(&mut self) {
        let decision = &self.resolution.decision;
        let budget = &decision.budget;
        let now = decision.windows.issued_at;
        let amounts = |cap: Amount| [cap.requests, cap.output_tokens].map(u64::cast_signed);
        self.table.heading("budget", "");
        if decision.has_model {
            self.limits(
                None,
                [Limit::RunRequests, Limit::RunOutputTokens]
                    .into_iter()
                    .zip(amounts(budget.run_cap)),
            );
        }
        if decision.parent.is_some() {
            self.limits(
                None,
                [
                    (Limit::ParentDeadline, budget.parent_deadline - now),
                    (Limit::MaxTurns, budget.max_turns),
                ],
            );
        }
        if budget.turn_cap != budget.run_cap {
            self.limits(
                None,
                [Limit::TurnRequests, Limit::TurnOutputTokens]
                    .into_iter()
                    .zip(amounts(budget.turn_cap)),
            );
        }
        self.limits(None, [(Limit::TurnDeadline, budget.turn_deadline - now)]);
    }

    fn runtime(&mut self) {
        let limits = &self.resolution.runtime_limits;
        self.table.heading("runtime", self.names(Kind::CellnRuntimeProfile).concat());
        self.limits(
            None,
            [
                (Limit::RuntimeTimeout, limits.timeout_millis),
                (Limit::RuntimeMemory, limits.memory_bytes),
                (Limit::RuntimeTaskBytes, limits.task_bytes),
                (Limit::RuntimeOutputBytes, limits.output_bytes),
            ],
        );
    }

    fn tool(&mut self, index: u32, Tool { name, revision, limits, .. }: &Tool) {
        let tool = Some(index);
        let operation = limits.artifacts.as_ref().map(|artifacts| &*artifacts.operation);
        self.table.tool(name, revision, limits.effects != "none", operation);
        self.limits(
            tool,
            [
                (Limit::ToolTimeout, limits.timeout_millis),
                (Limit::ToolMemory, limits.memory_bytes),
                (Limit::ToolArgumentBytes, limits.argument_bytes),
                (Limit::ToolOutputBytes, limits.output_bytes),
            ],
        );
        if let Some(artifacts) = &limits.artifacts {
            self.limits(
                tool,
                [
                    (Limit::ArtifactOperations, artifacts.max_operations),
                    (Limit::ArtifactFiles, artifacts.max_files),
                    (Limit::ArtifactFileBytes, artifacts.max_file_bytes),
                    (Limit::ArtifactTotalBytes, artifacts.max_total_bytes),
                ],
            );
        }
        if let Some(https) = &limits.https {
            self.table
                .hosts(&https.allow_hosts, self.sources(Limit::HttpsHosts, tool).iter().collect());
            self.limits(
                tool,
                [
                    (Limit::HttpsRequests, https.max_requests),
                    (Limit::HttpsResponseBytes, https.max_response_bytes),
                    (Limit::HttpsTimeout, https.timeout_millis),
                ],
            );
        }
    }

    fn limits(&mut self, tool: Option<u32>, limits: impl IntoIterator<Item = (Limit, i64)>) {
        for (limit, value) in limits {
            // The table can show only the manifests' lines, so a limit that a test case set gets no source.
            let is_in_manifests = |at: &&Place| {
                self.evaluation.places.case.is_none_or(|case| case.locate(at).is_none())
            };
            self.table.limit(
                limit,
                value,
                self.sources(limit, tool).last().filter(is_in_manifests),
            );
        }
    }

    fn sources(&self, limit: Limit, tool: Option<u32>) -> Vec<Place> {
        let sources = self
            .resolution
            .sources
            .iter()
            .filter(|source| (source.limit, source.tool) == (limit, tool));
        sources
            .filter_map(|source| {
                let object = self.resolution.read_set.get(source.object as usize)?.object.clone();
                Some(Place { object, path: source.path.clone() })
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
}
