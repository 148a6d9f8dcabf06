//! Serves the example executor on loopback, counts its hand-offs, and makes it misbehave as a test asks.

use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::Duration;

use anyhow::{Result, ensure};
use axum::serve::ListenerExt;
use celln_authz_executor::example::{ExampleExecutor, Relay};
use celln_authz_executor::http::router;
use celln_authz_executor::{Declined, Description, Executor, Name, Outcome, Report, State, Work};

use crate::{Deployment, TOKEN, tls};

pub struct ScriptedExecutor {
    closures: PathBuf,
    inner: Mutex<Arc<ExampleExecutor>>,
    script: Mutex<Script>,
}

#[derive(Default)]
pub struct Script {
    pub contracts: Vec<String>,
    /// Whether work keeps its model permit, and so is relayed to the gateway.
    is_relaying: bool,
    pub is_down: bool,
    /// A hand-off that has arrived waits while this is set.
    pub delays_hand_offs: bool,
    /// Whether the executor takes the work and then answers with an error.
    pub loses_answers: bool,
    pub declines: Option<Declined>,
    pub outcome: Option<Outcome>,
    /// The number of stops that new work must get before it ends. Until then it has no outcome.
    pub stops_needed: usize,
    /// The IDs of the work that is still running, each with the number of stops that it still needs.
    pub lingering: HashMap<String, usize>,
    pub arrived: Vec<Work>,
    /// The IDs of the hand-offs that the executor took, including repeats.
    pub taken: Vec<String>,
    pub stops: usize,
}

impl ScriptedExecutor {
    /// Starts the executor, and points the deployment's admission at it.
    pub async fn start(deployment: &mut Deployment) -> Arc<Self> {
        let closures = deployment.path("closures");
        let script = Script {
            contracts: vec!["celln.scoped-artifacts/v2".into(), "celln.scoped-https/v1".into()],
            ..Script::default()
        };
        serve(
            deployment,
            Self { inner: example(&closures, "").into(), closures, script: script.into() },
        )
        .await
    }

    pub fn script(&self) -> MutexGuard<'_, Script> {
        self.script.lock().unwrap()
    }

    /// Makes the executor forget its work and take a new owner. Work in [`Script::lingering`] keeps running.
    pub fn restart(&self) {
        *self.inner.lock().unwrap() = example(&self.closures, "");
    }

    /// Restarts the executor as [`Self::restart`] does, and makes each later task a real call to this gateway.
    pub fn relay_to(&self, gateway_url: &str) {
        *self.inner.lock().unwrap() = example(&self.closures, gateway_url);
        self.script().is_relaying = true;
    }

    fn inner(&self) -> Result<Arc<ExampleExecutor>> {
        ensure!(!self.script().is_down, "it is down");
        Ok(Arc::clone(&self.inner.lock().unwrap()))
    }

    fn amend(&self, name: &Name, report: Report) -> Report {
        let script = self.script();
        match script.lingering.contains_key(&name.id) {
            true => Report {
                state: if report.owner == name.owner { State::Running } else { State::Unknown },
                outcome: None,
                ..report
            },
            false => Report { outcome: script.outcome.clone().or(report.outcome), ..report },
        }
    }
}

impl Executor for ScriptedExecutor {
    async fn describe(&self) -> Result<Description> {
        let description = self.inner()?.describe().await?;
        Ok(Description { contracts: self.script().contracts.clone(), ..description })
    }

    async fn closure(&self, hash: &str) -> Result<Option<String>> {
        self.inner()?.closure(hash).await
    }

    async fn start(&self, work: Work) -> Result<Option<Declined>> {
        self.script().arrived.push(work.clone());
        while self.script().delays_hand_offs {
            tokio::time::sleep(Duration::from_millis(5)).await;
        }
        let id = work.name.id.clone();
        let inner = self.inner()?;
        let mut script = self.script();
        // Without a model permit the example executor calls no gateway. Its `start` is ready at once, so no stop can
        // come in between.
        let model_permit = work.model_permit.clone().filter(|_| script.is_relaying);
        let declined = script
            .declines
            .or_else(|| at_once(inner.start(Work { model_permit, ..work })).unwrap());
        if declined.is_none() {
            let stops = script.stops_needed;
            script.lingering.extend((stops > 0).then(|| (id.clone(), stops)));
            script.taken.push(id);
        }
        ensure!(!script.loses_answers, "the answer is lost");
        Ok(declined)
    }

    async fn report(&self, name: &Name) -> Result<Report> {
        Ok(self.amend(name, self.inner()?.report(name).await?))
    }

    async fn stop(&self, name: &Name) -> Result<Report> {
        let report = self.inner()?.stop(name).await?;
        let mut script = self.script();
        script.stops += 1;
        if let Some(left @ 2..) = script.lingering.remove(&name.id) {
            script.lingering.insert(name.id.clone(), left - 1);
        }
        drop(script);
        Ok(self.amend(name, report))
    }
}

/// Serves an executor on loopback, and points the deployment's admission at it.
pub async fn serve<E: Executor>(deployment: &mut Deployment, executor: E) -> Arc<E> {
    let executor = Arc::new(executor);
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    deployment.admission["executorUrl"] =
        format!("http://{}", listener.local_addr().unwrap()).into();
    let routes = router(Arc::clone(&executor), |headers| {
        headers["authorization"] == format!("Bearer {TOKEN}")
    });
    let listener = listener.tap_io(|stream| stream.set_nodelay(true).unwrap());
    tokio::spawn(axum::serve(listener, routes).into_future());
    executor
}

fn example(closures: &std::path::Path, gateway_url: &str) -> Arc<ExampleExecutor> {
    Arc::new(
        ExampleExecutor::new(
            closures.into(),
            closures.with_file_name("owners"),
            Relay { client: tls::client(), gateway_url: gateway_url.into() },
        )
        .unwrap(),
    )
}

fn at_once<T>(future: impl Future<Output = T>) -> T {
    let std::task::Poll::Ready(value) =
        std::pin::pin!(future).poll(&mut std::task::Context::from_waker(std::task::Waker::noop()))
    else {
        panic!("it waited")
    };
    value
}
