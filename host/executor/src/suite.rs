//! Tests an executor against the guarantees on this crate's front page. It really runs work.

use std::time::{Duration, SystemTime, UNIX_EPOCH};

use anyhow::{Context, Result, ensure};
use tokio::time::{Instant, sleep};

use crate::{Declined, Executor, Name, Report, State, Work, is_hash, random_id};

const REPORT_TIMEOUT: Duration = Duration::from_secs(60);

/// Returns each guarantee, and whether it held. `sample` must be work that succeeds on this executor as a one-shot, a
/// parent and a turn. The suite changes only its name and deadlines.
///
/// # Errors
/// The executor does not describe itself. An error in any later call fails only the guarantee under test.
pub async fn check(
    executor: &impl Executor,
    sample: &Work,
) -> Result<Vec<(&'static str, Result<()>)>> {
    let owner = executor.describe().await?.owner;
    let suite = Suite { executor, sample, owner };
    Ok(vec![
        (
            "it describes itself, and knows no closure or work that it was not given",
            suite.knows_nothing().await,
        ),
        ("an outcome never changes, and an ID runs at most once", suite.runs_once().await),
        ("a stop that overtakes its hand-off bars it", suite.remembers_a_stop().await),
        (
            "another owner's work is declined, and is not called gone without evidence",
            suite.keeps_to_its_owner().await,
        ),
        ("a parent outlives its turns, and is never recreated", suite.keeps_a_parent().await),
        ("a parent ends at its deadline", suite.ends_a_parent().await),
    ])
}

struct Suite<'a, E> {
    executor: &'a E,
    sample: &'a Work,
    owner: String,
}

impl<E: Executor> Suite<'_, E> {
    async fn knows_nothing(&self) -> Result<()> {
        ensure!(is_hash("sha256:", &self.owner), "its owner is not `sha256:` and 64 hex digits");
        ensure!(
            self.executor.closure(&random_id()?.replace("sha256", "blake3")).await?.is_none(),
            "it has a closure for a random hash"
        );
        let report = self.executor.report(&self.one_shot()?.name).await?;
        ensure!(
            report == Report { owner: self.owner.clone(), state: State::Unknown, outcome: None },
            "work that may yet arrive is {:?}",
            report.state
        );
        Ok(())
    }

    async fn runs_once(&self) -> Result<()> {
        let work = self.one_shot()?;
        self.succeeds(&work).await?;
        let ended =
            self.until("it is gone", &work.name, |report| report.state == State::Gone).await?;
        self.executor.start(work.clone()).await?;
        ensure!(
            self.executor.report(&work.name).await? == ended,
            "a second hand-off changed its report"
        );
        ensure!(self.executor.stop(&work.name).await? == ended, "a stop changed its report");
        Ok(())
    }

    async fn remembers_a_stop(&self) -> Result<()> {
        let work = self.one_shot()?;
        self.stops(&work.name).await?;
        self.declines(&work, &[Declined::Stopped]).await
    }

    async fn keeps_to_its_owner(&self) -> Result<()> {
        let mut work = self.one_shot()?;
        work.name.owner = random_id()?;
        self.declines(&work, &[Declined::ContextLost]).await?;
        ensure!(
            self.executor.stop(&work.name).await?.state == State::Unknown,
            "it vouches for an owner that it cannot know"
        );
        Ok(())
    }

    async fn keeps_a_parent(&self) -> Result<()> {
        let parent = self.parent(600)?;
        self.declines(&self.turn(&parent)?, &[Declined::ContextLost]).await?;
        self.succeeds(&parent).await?;
        let stopped = self.turn(&parent)?;
        ensure!(self.executor.start(stopped.clone()).await?.is_none(), "it declined a turn");
        self.stops(&stopped.name).await?;
        self.succeeds(&self.turn(&parent)?).await.context("after another turn was stopped")?;

        let last = self.turn(&parent)?;
        self.executor.start(last.clone()).await?;
        self.stops(&parent.name).await?;
        ensure!(
            self.executor.report(&last.name).await?.state == State::Gone,
            "a parent is gone while its turn is not"
        );
        self.declines(&self.turn(&parent)?, &[Declined::Stopped, Declined::ContextLost]).await
    }

    async fn ends_a_parent(&self) -> Result<()> {
        let parent = self.parent(2)?;
        ensure!(self.executor.start(parent.clone()).await?.is_none(), "it declined the parent");
        self.until("it is gone", &parent.name, |report| report.state == State::Gone).await?;
        self.declines(&self.turn(&parent)?, &[Declined::Stopped, Declined::ContextLost]).await
    }

    async fn succeeds(&self, work: &Work) -> Result<()> {
        let declined = self.executor.start(work.clone()).await?;
        ensure!(declined.is_none(), "it declined the work: {declined:?}");
        let report =
            self.until("it has an outcome", &work.name, |report| report.outcome.is_some()).await?;
        let outcome = report.outcome.unwrap_or_default();
        ensure!(outcome.succeeded, "the sample did not succeed");
        ensure!(
            outcome.is_well_formed(work.limits.output_bytes, work.name.parent.is_some()),
            "its outcome is malformed"
        );
        ensure!(
            !work.is_parent() || report.state == State::Running,
            "a parent did not stay after its initial task"
        );
        Ok(())
    }

    async fn declines(&self, work: &Work, allowed: &[Declined]) -> Result<()> {
        let declined = self.executor.start(work.clone()).await?;
        ensure!(
            declined.is_some_and(|declined| allowed.contains(&declined)),
            "it answered {declined:?}, not one of {allowed:?}"
        );
        let report = self.executor.report(&work.name).await?;
        ensure!(
            report.state != State::Running && report.outcome.is_none(),
            "work that it declined has run"
        );
        Ok(())
    }

    async fn stops(&self, name: &Name) -> Result<Report> {
        self.executor.stop(name).await?;
        self.until("stopped work is gone", name, |report| report.state == State::Gone).await
    }

    async fn until(
        &self,
        what: &str,
        name: &Name,
        holds: impl Fn(&Report) -> bool,
    ) -> Result<Report> {
        let start = Instant::now();
        loop {
            let report = self.executor.report(name).await?;
            if holds(&report) {
                return Ok(report);
            }
            ensure!(
                start.elapsed() < REPORT_TIMEOUT,
                "it did not report within a minute that {what}"
            );
            sleep(Duration::from_millis(20)).await;
        }
    }

    fn one_shot(&self) -> Result<Work> {
        let name = Name { id: random_id()?, owner: self.owner.clone(), parent: None };
        Ok(Work {
            name,
            deadline: seconds_from_now(60)?,
            parent_deadline: None,
            ..self.sample.clone()
        })
    }

    fn parent(&self, seconds: i64) -> Result<Work> {
        Ok(Work {
            deadline: seconds_from_now(seconds.min(60))?,
            parent_deadline: Some(seconds_from_now(seconds)?),
            ..self.one_shot()?
        })
    }

    fn turn(&self, parent: &Work) -> Result<Work> {
        let mut turn = Work { parent_deadline: parent.parent_deadline, ..self.one_shot()? };
        turn.name.parent = Some(parent.name.id.clone());
        Ok(turn)
    }
}

fn seconds_from_now(seconds: i64) -> Result<i64> {
    Ok(SystemTime::now().duration_since(UNIX_EPOCH)?.as_secs().cast_signed() + seconds)
}
