//! Takes one run through running services as the controller would, from resolve to close.

use std::path::Path;
use std::time::{Duration, Instant};

use anyhow::{Result, bail};
use celln_authz_server::now;

use crate::controller::{Controller, Reply};
use crate::{Observer, Step};

const POLL_EVERY: Duration = Duration::from_millis(100);
/// How long past its deadline a run may take to report, and how long its cleanup may take.
const GRACE: Duration = Duration::from_secs(30);

/// Takes a run through the services, and returns whether it succeeded and was cleaned up. A run that fails is cleaned
/// up too, but one that had been started before is left alone.
///
/// # Errors
/// The configuration is invalid, or a service cannot be reached or gives no verdict.
pub fn run(config: &Path, namespace: &str, name: &str, observer: Observer<'_>) -> Result<bool> {
    let controller = Controller::new(config)?;
    let mut driver = Driver { controller: &controller, observer, chapter: "The run is admitted" };
    tokio::runtime::Runtime::new()?.block_on(async {
        // This finds a service that is down before the run's one start is used up.
        controller.components().await?;
        let Some(prepared) = driver.prepare(namespace, name).await? else { return Ok(false) };
        let succeeded = match driver.start(&prepared).await {
            // Somebody else may be using that run, and a cleanup would end it.
            Ok(Start::StartedBefore) => return Ok(false),
            Ok(Start::Started) => {
                driver.chapter = "It runs";
                driver.wait(&prepared).await
            }
            not_started => not_started.map(|_| false),
        };
        driver.chapter = "It is cleaned up";
        let is_clean = driver.clean_up(&prepared).await;
        Ok(succeeded? & is_clean?)
    })
}

/// A run that the resolver has signed and that admission has stored.
pub struct Prepared {
    pub grant: Reply,
    pub enrolment: Reply,
}

/// What came of an attempt to start a run.
#[derive(PartialEq)]
pub enum Start {
    Started,
    Refused,
    StartedBefore,
}

pub struct Driver<'a> {
    pub controller: &'a Controller,
    pub observer: Observer<'a>,
    /// The heading of the steps to come.
    pub chapter: &'static str,
}

impl Driver<'_> {
    /// Resolves and prepares a run. Returns `None` if the run is refused.
    pub async fn prepare(&mut self, namespace: &str, name: &str) -> Result<Option<Prepared>> {
        let grant = self.controller.resolve(namespace, name).await?;
        let cap = grant.value("/decision/budget/runCap");
        let signed = format!(
            "policy {} signs for {} calls and {} output tokens",
            grant.text("/decision/policy/profile"),
            cap["requests"],
            cap["outputTokens"]
        );
        if !self.report(&grant, signed)? {
            return Ok(None);
        }
        let enrolment = self.controller.prepare(&grant.body).await?;
        let is_stored =
            self.report(&enrolment, format!("run UID {}", grant.text("/decision/run/uid")))?;
        Ok(is_stored.then_some(Prepared { grant, enrolment }))
    }

    /// Registers the run's budget, if it has one, and starts it.
    pub async fn start(&mut self, run @ Prepared { grant, enrolment }: &Prepared) -> Result<Start> {
        if run.uses_model() {
            let registered = self.controller.register(grant).await?;
            if !self.report(&registered, "the budget is in the ledger".into())? {
                let is_used = registered.reason == REGISTERED_BEFORE;
                return Ok(if is_used { Start::StartedBefore } else { Start::Refused });
            }
        }
        let started = self.controller.start(grant, enrolment).await?;
        if started.reason == celln_authz::Error::ADMISSION_REPLAY {
            self.say(&started, format!("{}: {STARTS_ONLY_ONCE}", started.reason))?;
            return Ok(Start::StartedBefore);
        }
        let is_started = self.report(&started, started.text("/phase").into())?;
        Ok(if is_started { Start::Started } else { Start::Refused })
    }

    /// Returns whether the task succeeded. An enduring run stays `Running` once it has answered its first task.
    pub async fn wait(&mut self, Prepared { grant, enrolment }: &Prepared) -> Result<bool> {
        let deadline =
            grant.value("/decision/budget/turnDeadlineUnix").as_i64().unwrap_or_default();
        let timeout = GRACE
            + Duration::from_secs(deadline.saturating_sub(now()).try_into().unwrap_or_default());
        let has_answered = |status: &Reply| {
            status.text("/phase") == "Running" && !status.text("/receiptDigest").is_empty()
        };
        let is_over = |status: &Reply| {
            status.status != 202
                || has_answered(status)
                || ["Succeeded", "Failed"].contains(&status.text("/phase"))
        };
        let status =
            poll(timeout, async || self.controller.read(grant, enrolment).await, is_over).await?;
        let detail = match status.value("/output").as_str() {
            Some(output) => format!(": \"{output}\""),
            None if status.reason.is_empty() => String::new(),
            None => format!(": {}", status.reason),
        };
        let is_read = self.report(&status, format!("{}{detail}", status.text("/phase")))?;
        Ok(is_read && (status.text("/phase") == "Succeeded" || has_answered(&status)))
    }

    /// Returns whether the cleanup was confirmed and the budget closed.
    pub async fn clean_up(&mut self, run: &Prepared) -> Result<bool> {
        let access = self.controller.access(&run.grant, "execution.cleanup").await?;
        self.say(&access, access.text("/decision/operation").into())?;
        let cleanup = async || self.controller.cleanup(&access, &run.enrolment).await;
        let cleaned = poll(GRACE, cleanup, |status| status.status != 202).await?;
        self.report(&cleaned, format!("cleanupConfirmed: {}", cleaned.value("/cleanupConfirmed")))?;
        let is_closed = !run.uses_model()
            || self
                .report(&self.controller.close(&access).await?, "the budget is closed".into())?;
        Ok(cleaned.status == 200 && is_closed)
    }

    pub fn say(&mut self, reply: &Reply, says: String) -> Result<()> {
        (self.observer)(Step {
            chapter: self.chapter,
            call: reply.call,
            status: reply.status,
            says,
        })
    }

    /// Shows `success` or the refusal, and returns whether the call succeeded. An outage is no verdict, so it is
    /// returned as an error.
    fn report(&mut self, reply: &Reply, success: String) -> Result<bool> {
        if reply.status < 300 {
            return self.say(reply, success).map(|()| true);
        }
        let error =
            format!("{} {} (request {})", reply.reason, reply.text("/error"), reply.request_id);
        if reply.status >= 500 {
            bail!("{} answered {}: {}", reply.call, reply.status, error.trim_start());
        }
        let is_used =
            ["AUTH_ADMISSION_WINDOW_EXPIRED", REGISTERED_BEFORE].contains(&&*reply.reason);
        let hint = if is_used { format!("; {STARTS_ONLY_ONCE}") } else { String::new() };
        self.say(reply, format!("{}{hint}", error.trim_start())).map(|()| false)
    }
}

const REGISTERED_BEFORE: &str = "AUTH_BUDGET_REGISTER_CONFLICT";
const STARTS_ONLY_ONCE: &str = "an AgentRun starts only once, so try a new one";

impl Prepared {
    /// Returns whether the run may call a model. The resolver signs a model credential only for such a run.
    fn uses_model(&self) -> bool {
        self.grant.value("/modelCredential").is_string()
    }
}

/// Repeats a call until its reply is final or the time is up, and returns the last reply.
async fn poll(
    timeout: Duration,
    call: impl AsyncFn() -> Result<Reply>,
    is_final: impl Fn(&Reply) -> bool,
) -> Result<Reply> {
    let start = Instant::now();
    loop {
        let reply = call().await?;
        if is_final(&reply) || start.elapsed() > timeout {
            return Ok(reply);
        }
        tokio::time::sleep(POLL_EVERY).await;
    }
}
