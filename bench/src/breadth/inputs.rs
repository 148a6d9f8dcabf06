//! Builds clusters that no other section uses, and that no code was tuned to.

use celln_authz_testing::World;
use serde_json::{Value, json};

use crate::workload::with_tools;

/// Returns one run with 2 tools, a task of 200 bytes and 12 models, among 20 policies. Each number is multiplied by
/// `scale`, except that a closure can hold at most 16 tools.
pub fn busy_run(scale: usize) -> World {
    let models = (1..12 * scale).map(|index| format!("model-{index}")).chain(["m".into()]);
    let tools = (2 * scale).min(16);
    let world = with_tools(tools, tools)
        .with("/run/spec/task", "Sort them ".repeat(20 * scale))
        .with("/connection/spec/models", Value::from_iter(models));
    let idle = World(world.get("/base").clone()).with("/spec/tools", json!([]));
    (1..20 * scale).fold(world, |world, index| {
        let name = format!("idle-{index}");
        let policy = idle
            .clone()
            .with("/metadata/name", &*name)
            .with("/spec/namespaceSelector/matchLabels/team", &*name);
        world.with(&format!("/{name}"), policy.0)
    })
}

pub fn chat(scale: usize) -> Value {
    let message = json!({"role": "user", "content": "Say \"déjà vu\" in Dutch.\n".repeat(8)});
    json!({"model": "m", "max_tokens": 10, "messages": vec![message; 50 * scale]})
}

/// Returns a monthly quota of `requests` for each of a platform's teams.
pub fn quotas(teams: usize, requests: u64) -> Vec<Value> {
    let quota = |team: String| {
        let spec = json!({"namespaceSelector": {"matchLabels": {"owner": team}}, "per": "all", "period": "month", "limits": {"requests": requests}});
        json!({"apiVersion": "celln-authz/v1", "kind": "ModelQuota", "metadata": {"name": team}, "spec": spec})
    };
    (0..teams).map(|index| quota(format!("team-{index}"))).collect()
}

pub struct Platform {
    /// The catalogue, and the policy `base`, which selects every namespace.
    pub shared: Vec<Value>,
    pub teams: Vec<Team>,
}

pub struct Team {
    pub name: String,
    /// A Namespace, a Secret, and a run with what it refers to.
    pub objects: Vec<Value>,
    pub policy: Value,
}

impl Platform {
    /// Builds a platform in which every policy lists every tool, and each run asks for two.
    pub fn new(teams: usize, tools: usize) -> Self {
        let world = with_tools(tools, tools);
        let is_shared =
            |name: &str| name.starts_with("tool-") || ["profile", "base"].contains(&name);
        let shared = world.named_objects().filter(|(name, _)| is_shared(name));
        let shared = shared.map(|(_, object)| object.clone()).collect();
        let team = |index: usize| {
            let name = format!("team-{index}");
            let asked = [index, index + 1]
                .map(|tool| json!({"name": format!("tool-{}", tool % tools), "revision": "r1"}));
            let own =
                |object: &str| World(world.0[object].clone()).with("/metadata/namespace", &*name);
            let selector = json!({"matchExpressions": [{"key": "owner", "operator": "In", "values": [name, format!("{name}-staging")]}]});
            let objects = vec![
                json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name, "labels": {"owner": name}}}),
                json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "key", "namespace": name}}),
                own("run").with("/spec/cellnSelection/clusterToolRefs", asked).0,
                own("agent").0,
                own("wrapper").0,
                own("connection").0,
            ];
            let policy = own("base")
                .with("/metadata/name", &*name)
                .with("/spec/namespaceSelector", selector);
            Team { objects, policy: policy.with("/spec/ceilings/maxModelRequests", 30).0, name }
        };
        Self { shared, teams: (0..teams).map(team).collect() }
    }

    pub fn objects(&self) -> Vec<Value> {
        self.shared.iter().chain(self.teams.iter().flat_map(Team::all)).cloned().collect()
    }

    /// Returns a test file with an accept and a refusal for each team.
    pub fn cases(&self) -> Value {
        let cases = self.teams.iter().flat_map(|Team { name, .. }| {
            let run = format!("{name}/run");
            [
                json!({"name": name, "run": run, "expect": {"decision": {"budget": {"runCap": {"requests": 30}}}}}),
                json!({"name": format!("{name} errs"), "run": run, "patch": {"run": {"spec": {"timeout": "soon"}}}, "expect": {"findings": ["timeout-invalid"]}}),
            ]
        });
        json!({"apiVersion": "celln-authz/v1", "kind": "PolicyTest", "cases": Value::from_iter(cases)})
    }
}

impl Team {
    pub fn all(&self) -> impl Iterator<Item = &Value> {
        self.objects.iter().chain([&self.policy])
    }
}
