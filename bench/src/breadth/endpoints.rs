//! Times every endpoint, in the order that a run calls them, and the commands that need a service.

use std::process::{Command, Stdio};
use std::sync::Arc;
use std::time::Instant;

use anyhow::{Result, ensure};
use celln_authz::Component;
use celln_authz_rig::{
    Deployment, Enrolled, Grant, Provider, Reply, ScriptedExecutor, Service, Store, TOKEN,
};
use celln_authz_testing::{World, text};
use serde_json::json;
use tokio::runtime::Runtime;

use super::inputs::{busy_run, chat};
use super::{SCALES, heading, row};
use crate::commands::build;
use crate::peer::store::STORES;
use crate::timing::{Times, race};

const RUNS: usize = 40;

const OPERATOR_COMMANDS: [&str; 7] = [
    "ledger show",
    "ledger usage",
    "ledger quotas",
    "ledger export",
    "ledger stop -n team --why test",
    "ledger stops",
    "ledger prune --before 1",
];

struct Services {
    scale: usize,
    resolver: Service,
    admission: Service,
    gateway: Service,
    /// Plays Celln when admission is only a front.
    _back_end: Option<Service>,
    executor: Arc<ScriptedExecutor>,
    deployment: Deployment,
}

/// The seconds that each endpoint took.
#[derive(Default)]
struct Lap(Vec<(&'static str, f64)>);

pub fn growth(_: &Component) -> Result<()> {
    let runtime = Runtime::new()?;
    let provider = runtime.block_on(async { Provider::start(true) });
    let direct = STORES.map(|store| (store, false));
    for (store, is_front) in direct.into_iter().chain([(Store::Sqlite, true)]) {
        let [small, large] = SCALES
            .map(|scale| runtime.block_on(Services::start(store, is_front, scale, &provider)));
        let both = [small?, large?];
        let laps = Vec::from_iter(
            (0..RUNS)
                .map(|run| both.each_ref().map(|services| runtime.block_on(services.lap(run)))),
        );
        let place = if is_front { "admission as a front" } else { "over a folder" };
        heading(&format!("endpoints on {store:?}, {place}"), "µs", "");
        for (step, (name, _)) in laps[0][0].0.iter().enumerate() {
            let times =
                [0, 1].map(|size| Times(laps.iter().map(|lap| lap[size].0[step].1).collect()));
            println!("{}", row(name, &times, 1.0));
        }
        both.iter().for_each(|services| runtime.block_on(services.fill_ledger()));
        println!("commands on a ledger of 200 runs; 2,000");
        for arguments in OPERATOR_COMMANDS {
            let [mut small, mut large] = both.each_ref().map(|services| {
                let mut command = services.deployment.command(arguments);
                move |_| succeed(&mut command).expect("the ledger is there")
            });
            println!("{}", row(arguments, &race(5, 1, [&mut small, &mut large]), 1.0));
        }
        let [mut small, mut large] = both.each_ref().map(|services| {
            move |run| {
                let arguments = format!("erase --run run-{run}");
                succeed(&mut services.deployment.command_with(&arguments, "resolver.json"))
                    .expect("the resolver stored the run");
            }
        });
        println!("{}", row("erase", &race(5, 1, [&mut small, &mut large]), 1.0));
        let [small, large] = both.each_ref().map(Services::check_executor);
        println!("{}", row("check-executor, which waits out a 2 s lease", &[small?, large?], 1.0));
        let [small, large] = both.each_ref().map(|services| {
            [&services.resolver, &services.admission, &services.gateway]
                .map(|service| service.memory("VmHWM") / 1024)
        });
        println!("MiB of the resolver, admission and the gateway: {small:?}; {large:?}");
    }
    Ok(())
}

impl Services {
    async fn start(
        store: Store,
        is_front: bool,
        scale: usize,
        provider: &Provider,
    ) -> Result<Self> {
        let mut deployment = Deployment::new(build()?, store, &provider.origin).await;
        let world =
            ["/base/spec/routes/0", "/connection/spec/endpoint", "/connection/spec/allowInsecure"]
                .into_iter()
                .fold(busy_run(scale), |world, path| {
                    world.with(path, deployment.world.get(path).clone())
                });
        deployment.adopt((0..RUNS).map(|run| format!("run-{run}")).fold(world, |world, name| {
            let run = World::object("AgentRun", &name, world.get("/run/spec").clone());
            world.with(&format!("/{name}"), run)
        }));
        let executor = ScriptedExecutor::start(&mut deployment).await;
        let quota = json!({"per": "run", "limits": {"requests": 1000}});
        deployment.set_quotas(&[("each-run", quota)], json!({"input": "0.15", "output": "0.60"}));
        let [resolver, mut admission, gateway] =
            ["resolver", "admission", "gateway"].map(|name| deployment.serve(name));
        let back_end = is_front.then(|| deployment.serve_back_end());
        if let Some(back_end) = &back_end {
            admission = deployment.serve_front(&back_end.url);
        }
        Ok(Self { scale, resolver, admission, gateway, _back_end: back_end, executor, deployment })
    }

    /// Takes one run through every endpoint. Each request is built, and its credentials signed, before its clock
    /// starts.
    async fn lap(&self, run: usize) -> Lap {
        let Self { resolver, admission, gateway, .. } = self;
        let mut lap = Lap::default();
        let name = format!("run-{run}");
        let asked = json!({"namespace": "team", "run": name});
        let grant =
            Grant::of(&lap.time("/v1/resolve", resolver.resolve(asked.clone())).await.json());
        lap.time("/v1/resolve, repeated", resolver.resolve(asked)).await;
        lap.time("/internal/pin", gateway.pin(&grant, json!({}))).await;
        let prepared = lap.time("/v1/scoped/prepare", admission.prepare(&grant)).await.json();
        let body = json!({"decision": grant.decision, "connectionName": "connection"});
        lap.time(
            "/internal/register",
            gateway.control("/internal/register", &grant.permit(), body),
        )
        .await;
        let [id, owner] = ["id", "owner"].map(|name| text(&prepared[name]).to_owned());
        let cleanup = grant.cleanup();
        let operation = Enrolled { grant, id, owner };
        lap.time("/v1/scoped/start", admission.begin(&operation)).await;
        lap.time("/v1/invoke", gateway.invoke(&operation.grant, "1", chat(self.scale))).await;
        lap.time(
            "/v1/access",
            resolver.access(json!({"runUid": name, "operation": "execution.read"})),
        )
        .await;
        lap.time("/v1/scoped/read", admission.read(&operation)).await;
        lap.time("/v1/scoped/cleanup", admission.clean_up(&operation)).await;
        let body = json!({"decision": cleanup.decision});
        lap.time("/internal/close", gateway.control("/internal/close", &cleanup.permit(), body))
            .await;
        let capabilities = admission.client.get(format!("{}/v1/capabilities", admission.url));
        lap.time("/v1/capabilities", Reply::of(capabilities.bearer_auth(TOKEN))).await;
        for path in ["/healthz", "/readyz", "/metrics", "/v1/component"] {
            lap.time(path, gateway.get(path)).await;
        }
        lap
    }

    async fn fill_ledger(&self) {
        let template = self.deployment.grant("filler");
        for run in (RUNS..200 * self.scale).map(|run| run.to_string()) {
            let grant = template
                .clone()
                .with("/budget/budgetId", celln_authz::sha256(&run))
                .with("/run/uid", run);
            self.gateway.register(&grant).await.is("204");
        }
    }

    fn check_executor(&self) -> Result<Times> {
        self.deployment.write("work.json", json!(self.executor.script().arrived[0]).to_string());
        let arguments =
            format!("check-executor --work {}", self.deployment.path("work.json").display());
        let start = Instant::now();
        succeed(&mut self.deployment.command_with(&arguments, "admission.json"))?;
        Ok(Times(vec![start.elapsed().as_secs_f64()]))
    }
}

impl Lap {
    async fn time(&mut self, name: &'static str, call: impl Future<Output = Reply>) -> Reply {
        let start = Instant::now();
        let reply = call.await;
        self.0.push((name, start.elapsed().as_secs_f64()));
        assert!((200..300).contains(&reply.status), "{name}: {}", reply.text);
        reply
    }
}

fn succeed(command: &mut Command) -> Result<()> {
    ensure!(command.stdout(Stdio::null()).status()?.success(), "{command:?} failed");
    Ok(())
}
