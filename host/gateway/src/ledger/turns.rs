//! Registers and closes runs and turns. Only a registration creates allowance.

use celln_authz::{Component, Decision, sha256};
use celln_authz_store::{Key, RowRequest};
use serde_json::json;

use crate::ledger::pools::{Bill, StoredTally, hold};
use crate::ledger::rows::{Allowance, Rows, RunRow, StartRow, TurnRow};
use crate::ledger::{BudgetId, Error, Ledger, NamespaceUid, RunUid, TurnKey, is_follow_up};

/// A verified start or turn, and the route that it was checked against.
pub struct Registration {
    pub decision: Decision,
    pub canonical: String,
    pub connection_name: String,
    pub endpoint: String,
    /// The least that a call would hold. The registration is refused if the quotas have no room for it.
    pub smallest_call: Bill,
}

impl Ledger {
    /// Creates the allowance of a turn, and of its run if the run is new. An identical repeat changes nothing.
    pub(crate) async fn register(&self, registration: Registration, now: i64) -> Result<(), Error> {
        let component = self.component.clone();
        let mut request = request_for(&registration.decision)?;
        if !registration.smallest_call.team.quotas.is_empty() {
            request = registration.smallest_call.team.pools().add_rows(request);
        }
        self.store
            .transact(request, move |rows| register(rows, registration, &component, now))
            .await
    }

    /// Permanently fences a follow-up turn, or the whole run for any other decision. A run or turn that was never
    /// registered gets a fenced row, so that a late registration conflicts.
    pub(crate) async fn close(&self, decision: Decision, now: i64) -> Result<(), Error> {
        self.store.transact(request_for(&decision)?, move |rows| close(rows, &decision, now)).await
    }

    pub(crate) async fn namespace_of(&self, budget_id: &BudgetId) -> Result<Option<String>, Error> {
        let select = "SELECT namespace FROM celln_authz_runs WHERE budget_id = $1";
        Ok(self.store.query(select.into(), vec![budget_id.as_str().into()]).await?.pop())
    }

    /// Returns those of the turns that are fenced or have no row. All are read in one operation.
    pub(crate) async fn fenced(&self, mut turns: Vec<TurnKey>) -> Result<Vec<TurnKey>, Error> {
        let request =
            turns.iter().fold(RowRequest::default(), |request, turn| turn.add_rows(request));
        let fenced = |rows: &mut Rows| {
            turns.retain(|key| {
                rows.allowances(key)
                    .is_none_or(|both| both.iter().any(|allowance| allowance.fenced_at.is_some()))
            });
            Ok(turns)
        };
        self.store.transact(request, fenced).await
    }
}

impl Rows {
    /// Returns the run's allowance and then the turn's, if both rows exist.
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
    let key = TurnKey::of(&decision);
    let budget = &decision.budget;
    let start = rows.starts.get(&start_key(&decision));
    let stored = rows.runs.get(&key.run_row());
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
    // Checking the run is enough, because the component keeps a turn's deadline and caps within its run's.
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
        // The hold is not stored. It only keeps a microVM from booting when a quota has nothing left for it.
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
    let key = TurnKey::of(decision);
    let unregistered = run_row(decision);
    let has_start = rows.starts.get(&start_key(decision)).is_some();
    let stored = rows.runs.get(&key.run_row()).cloned();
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

fn request_for(decision: &Decision) -> Result<RowRequest, Error> {
    if [&decision.run.namespace, &decision.run.name].iter().any(|name| name.contains('\0')) {
        return Err(celln_authz_store::Error::Unstorable.into());
    }
    let key = TurnKey::of(decision);
    Ok(key
        .add_rows(RowRequest::default())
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
        namespace_uid: NamespaceUid::new(run.namespace_uid),
        run_uid: RunUid::new(run.uid),
        budget_id: BudgetId::new(budget.budget_id),
        decision: canonical,
    };
    rows.starts.put(row);
}

/// Returns the row of a run that has not been registered.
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
        budget_id: BudgetId::new(&budget.budget_id),
        identity: sha256(identity.to_string()),
        namespace: run.namespace.clone(),
        run_name: run.name.clone(),
        run_uid: RunUid::new(&run.uid),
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

/// Returns the row of a turn that has not been registered and has no allowance.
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
