//! Opening and closing allowance. Only a registration creates any.

use celln_authz::{Component, Decision, sha256};
use celln_authz_store::{Key, RowRequest};
use serde_json::json;

use crate::ledger::pools::{Bill, StoredTally, hold};
use crate::ledger::rows::{Allowance, Rows, RunRow, StartRow, TurnRow};
use crate::ledger::{Error, Ledger, TurnKey, is_follow_up};

/// A verified start or turn, and the route that it was checked against.
pub struct Registration {
    pub decision: Decision,
    pub canonical: String,
    pub connection_name: String,
    pub endpoint: String,
    /// The registration is refused if the quotas have no room for this.
    pub smallest_call: Bill,
}

impl Ledger {
    /// An identical repeat changes nothing.
    pub async fn register(&self, registration: Registration, now: i64) -> Result<(), Error> {
        let component = self.component.clone();
        let mut wanted = rows_of(&registration.decision)?;
        if !registration.smallest_call.team.quotas.is_empty() {
            wanted = registration.smallest_call.team.pools().want(wanted);
        }
        self.store.transact(wanted, move |rows| register(rows, registration, &component, now)).await
    }

    /// Fences a follow-up turn, or else the whole run, for good. One that was never registered gets a
    /// fenced row, so that a late registration conflicts.
    pub async fn close(&self, decision: Decision, now: i64) -> Result<(), Error> {
        self.store.transact(rows_of(&decision)?, move |rows| close(rows, &decision, now)).await
    }

    pub async fn namespace_of(&self, budget_id: &str) -> Result<Option<String>, Error> {
        let select = "SELECT namespace FROM celln_authz_runs WHERE budget_id = $1";
        Ok(self.store.query(select.into(), vec![budget_id.into()]).await?.pop())
    }

    /// Those of these turns that are not open, in one query.
    pub async fn fenced(&self, mut turns: Vec<TurnKey>) -> Result<Vec<TurnKey>, Error> {
        let wanted = turns.iter().fold(RowRequest::default(), |wanted, turn| turn.want(wanted));
        let fenced = |rows: &mut Rows| {
            turns.retain(|key| {
                rows.allowances(key)
                    .is_none_or(|both| both.iter().any(|allowance| allowance.fenced_at.is_some()))
            });
            Ok(turns)
        };
        self.store.transact(wanted, fenced).await
    }
}

impl Rows {
    /// The run's and the turn's.
    pub fn allowances(&self, key: &TurnKey) -> Option<[Allowance; 2]> {
        Some([self.runs.get(&key.run_row())?.allowance, self.turns.get(&key.turn_row())?.allowance])
    }
}

fn register(
    rows: &mut Rows,
    registration: Registration,
    component: &Component,
    now: i64,
) -> Result<(), Error> {
    let Registration { decision, canonical, connection_name, endpoint, smallest_call } =
        registration;
    let (key, budget) = (TurnKey::of(&decision), &decision.budget);
    let (start, stored) = (rows.starts.get(&start_key(&decision)), rows.runs.get(&key.run_row()));
    let is_new = start.is_none();
    let mut run = if is_follow_up(&decision) {
        component.check_follow_up(
            start.and_then(|start| start.decision.as_ref()).ok_or(Error::NotTheRegistered)?,
            &canonical,
        )?;
        stored.cloned().ok_or(Error::NotRegistered)?
    } else {
        match stored {
            None if is_new => {
                RunRow { start_digest: Some(decision.digest.clone()), ..run_row(&decision) }
            }
            Some(run) if run.start_digest.as_ref() == Some(&decision.digest) => run.clone(),
            _ => return Err(Error::RegisterConflict),
        }
    };
    if run.allowance.fenced_at.is_some() {
        return Err(Error::RegisterConflict);
    }
    // The decision checks hold a turn's deadline and caps within its run's.
    if now >= run.allowance.deadline {
        return Err(Error::DeadlineReached);
    }
    if let Some(turn) = rows.turns.get(&key.turn_row()) {
        if turn.decision_digest.as_ref() != Some(&decision.digest)
            || turn.allowance.fenced_at.is_some()
        {
            return Err(Error::RegisterConflict);
        }
        return if turn.connection_name == connection_name {
            Ok(())
        } else {
            Err(Error::OtherConnection)
        };
    }
    let turns = component.take_turn(run.max_turns, run.turns).map_err(|error| match error {
        celln_authz::Error::Refused(_) => Error::Exhausted(format!(
            "the cap is {} turns, and {} are registered",
            run.max_turns, run.turns
        )),
        other => other.into(),
    })?;

    let Bill { team, worst_case, .. } = smallest_call;
    if !team.quotas.is_empty() {
        // Nothing is held. This only keeps a microVM from booting when a quota has nothing left for it.
        hold(&team, &team.pools().read(rows, run.tally), worst_case, component, now)?;
    }

    run.turns = turns;
    rows.runs.put(run);
    let allowance = Allowance::new(budget.turn_cap, budget.turn_deadline);
    rows.turns.put(TurnRow {
        decision_digest: Some(decision.digest.clone()),
        connection_name,
        endpoint,
        allowance,
        ..turn_row(&key)
    });
    if is_new {
        put_start(rows, &decision, Some(canonical));
    }
    Ok(())
}

fn close(rows: &mut Rows, decision: &Decision, now: i64) -> Result<(), Error> {
    let (key, unregistered) = (TurnKey::of(decision), run_row(decision));
    let (has_start, stored) =
        (rows.starts.get(&start_key(decision)).is_some(), rows.runs.get(&key.run_row()).cloned());
    if stored.as_ref().map_or(has_start, |run| run.identity != unregistered.identity) {
        return Err(Error::NotTheRegistered);
    }
    if is_follow_up(decision) {
        let mut turn = rows.turns.get(&key.turn_row()).cloned().unwrap_or_else(|| turn_row(&key));
        turn.allowance.fenced_at.get_or_insert(now);
        rows.turns.put(turn);
        return Ok(());
    }
    let mut run = stored.unwrap_or(unregistered);
    run.allowance.fenced_at.get_or_insert(now);
    rows.runs.put(run);
    if !has_start {
        put_start(rows, decision, None);
    }
    Ok(())
}

fn rows_of(decision: &Decision) -> Result<RowRequest, Error> {
    if [&decision.run.namespace, &decision.run.name].iter().any(|name| name.contains('\0')) {
        return Err(celln_authz_store::Error::Unstorable.into());
    }
    let key = TurnKey::of(decision);
    Ok(key
        .want(RowRequest::default())
        .row::<StartRow>(start_key(decision))
        .lock(start_key(decision))
        .lock(key.run_row()))
}

fn start_key(decision: &Decision) -> Key {
    [&decision.cluster_id, &decision.run.namespace_uid, &decision.run.uid].map(Clone::clone).into()
}

fn put_start(rows: &mut Rows, decision: &Decision, canonical: Option<String>) {
    let Decision { cluster_id, run, budget, .. } = decision.clone();
    let row = StartRow {
        cluster_id,
        namespace_uid: run.namespace_uid,
        run_uid: run.uid,
        budget_id: budget.budget_id,
        decision: canonical,
    };
    rows.starts.put(row);
}

/// With no registration.
fn run_row(Decision { cluster_id, run, parent, budget, route, windows, .. }: &Decision) -> RunRow {
    let incarnation = parent.as_ref().map(|parent| &parent.incarnation);
    let identity = json!([
        cluster_id,
        run.namespace,
        run.namespace_uid,
        run.name,
        run.uid,
        run.spec_sha256,
        incarnation
    ]);
    let deadline =
        if budget.parent_deadline == 0 { budget.turn_deadline } else { budget.parent_deadline };
    RunRow {
        budget_id: budget.budget_id.clone(),
        identity: sha256(identity.to_string()),
        namespace: run.namespace.clone(),
        run_name: run.name.clone(),
        run_uid: run.uid.clone(),
        start_digest: None,
        max_turns: budget.max_turns,
        turns: 0,
        // A store cannot hold a NUL, and no connection can list a model that has one.
        model: route.model.replace('\0', ""),
        started_at: windows.issued_at,
        tally: StoredTally::default(),
        allowance: Allowance::new(budget.run_cap, deadline),
    }
}

/// With no registration and no allowance.
fn turn_row(key: &TurnKey) -> TurnRow {
    TurnRow {
        budget_id: key.budget_id.clone(),
        turn_key: key.turn.clone(),
        decision_digest: None,
        connection_name: String::new(),
        endpoint: String::new(),
        allowance: Allowance::default(),
    }
}
