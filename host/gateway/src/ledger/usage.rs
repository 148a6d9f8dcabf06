//! The bill: what calls used, added up for each run and day as they end.

use std::collections::BTreeMap;
use std::ops::Range;

use anyhow::{Result, ensure};
use celln_authz_store::{Cell, Columns, Key, Row};

use crate::ledger::Ledger;
use crate::ledger::rows::{ReservationRow, Rows, RunRow, State};

const DAY: i64 = 86_400;
/// Joins the currencies of a run's day on which the currency changed. Its total cost means nothing.
const AND: &str = " and ";
/// A tenant's own server can report any number. This is far above any real call's tokens, or its cost in
/// millionths, and keeps every sum within a database's integer.
const MAX_FOR_ONE_CALL: u64 = u32::MAX as u64;

celln_authz_store::columns! {
    pub struct UsageRow {
        budget_id: String,
        day: String,
        namespace: String,
        run_name: String,
        run_uid: String,
        model: String,
        first_at: i64,
        last_at: i64,
        currency: Option<String>,
        totals: Totals,
    }

    /// Tokens are as providers reported them. Money is in millionths of the currency.
    #[derive(Clone, Copy, Debug, Default)]
    pub struct Totals {
        pub requests: u64,
        pub input_tokens: u64,
        pub cached_input_tokens: u64,
        pub output_tokens: u64,
        pub cost: u64,
        /// The part of the cost that is for calls with unknown usage, which are charged their worst case.
        pub estimated_cost: u64,
        pub unknown_input_requests: u64,
        pub unknown_output_requests: u64,
        pub unpriced_requests: u64,
    }

    /// What a line of the bill is for. A key that is not grouped by is empty.
    #[derive(Clone, Default, PartialEq, Eq, PartialOrd, Ord)]
    pub struct Group {
        /// The number of days since 1970.
        pub day: String,
        pub namespace: String,
        pub run_name: String,
        pub run_uid: String,
        pub model: String,
    }

    struct Sum {
        group: Group,
        currencies: Currencies,
        totals: Totals,
    }

    struct Currencies {
        first: Option<String>,
        last: Option<String>,
    }
}

#[derive(Clone, Copy, PartialEq)]
pub enum By {
    Namespace,
    Model,
    Run,
    Day,
}

pub struct UsageQuery {
    pub by: Vec<By>,
    pub namespace: Option<String>,
    /// Calls that were held in this time.
    pub time: Range<i64>,
}

#[derive(Default)]
pub struct UsageLine {
    pub totals: Totals,
    pub currency: Option<String>,
}

impl UsageRow {
    pub(crate) fn key(budget_id: &str, time: i64) -> Key {
        vec![budget_id.into(), (time / DAY).to_string()]
    }
}

impl ReservationRow {
    /// When it counts. Format version 1 kept no time, so there its turn's deadline stands in.
    pub fn time(&self) -> i64 {
        self.held_at.unwrap_or(self.deadline)
    }

    /// What it adds to the bill, once it has ended.
    pub(crate) fn totals(&self) -> Totals {
        let output_tokens = self.observed_tokens.or((self.did_no_work == 1).then_some(0));
        let cost = self.cost.min(MAX_FOR_ONE_CALL << 8);
        Totals {
            requests: 1,
            input_tokens: self.input_tokens.unwrap_or(0).min(MAX_FOR_ONE_CALL),
            cached_input_tokens: self.cached_input_tokens.min(MAX_FOR_ONE_CALL),
            output_tokens: output_tokens.unwrap_or(0).min(MAX_FOR_ONE_CALL),
            cost,
            estimated_cost: if self.input_tokens.and(output_tokens).is_none() { cost } else { 0 },
            unknown_input_requests: self.input_tokens.is_none().into(),
            unknown_output_requests: output_tokens.is_none().into(),
            unpriced_requests: self.currency.is_none().into(),
        }
    }
}

impl Totals {
    fn add(&mut self, more: Self) {
        self.requests += more.requests;
        self.input_tokens += more.input_tokens;
        self.cached_input_tokens += more.cached_input_tokens;
        self.output_tokens += more.output_tokens;
        self.cost += more.cost;
        self.estimated_cost += more.estimated_cost;
        self.unknown_input_requests += more.unknown_input_requests;
        self.unknown_output_requests += more.unknown_output_requests;
        self.unpriced_requests += more.unpriced_requests;
    }
}

impl Rows {
    pub(crate) fn add_usage(&mut self, run: &RunRow, call: &ReservationRow) {
        let (time, key) = (call.time(), UsageRow::key(&run.budget_id, call.time()));
        if self.usage.get(&key).is_none() {
            self.usage.put(UsageRow {
                budget_id: key[0].clone(),
                day: key[1].clone(),
                namespace: run.namespace.clone(),
                run_name: run.run_name.clone(),
                run_uid: run.run_uid.clone(),
                model: run.model.clone(),
                first_at: time,
                last_at: time,
                currency: None,
                totals: Totals::default(),
            });
        }
        self.usage.change(&key, |row| {
            row.first_at = row.first_at.min(time);
            row.last_at = row.last_at.max(time);
            row.currency = match (row.currency.take(), call.currency.clone()) {
                (Some(old), Some(new)) if !old.contains(&new) => Some(old + AND + &new),
                (old, new) => old.or(new),
            };
            row.totals.add(call.totals());
        });
    }
}

impl UsageQuery {
    /// The group's columns in order, each with whether it is grouped by. A run's name needs its namespace.
    fn columns(&self) -> [(&'static str, bool); 5] {
        let has = |by| self.by.contains(&by);
        [
            ("day", has(By::Day)),
            ("namespace", has(By::Namespace) || has(By::Run)),
            ("run_name", has(By::Run)),
            ("run_uid", has(By::Run)),
            ("model", has(By::Model)),
        ]
    }

    fn group_of(&self, row: &UsageRow) -> Group {
        let mut is_kept = self.columns().into_iter().map(|(_, is_kept)| is_kept);
        let [day, namespace, run_name, run_uid, model] =
            [&row.day, &row.namespace, &row.run_name, &row.run_uid, &row.model].map(|value| {
                if is_kept.next() == Some(true) { value.clone() } else { String::new() }
            });
        Group { day, namespace, run_name, run_uid, model }
    }
}

impl Ledger {
    /// A run's day that lies wholly within the time is taken from its totals. Only those that straddle an
    /// end need their calls, and if those were pruned, they all count at the time of the first.
    pub async fn usage(&self, query: &UsageQuery) -> Result<BTreeMap<Group, UsageLine>> {
        let mut parameters: Vec<Cell<'_>> = vec![query.time.start.into(), query.time.end.into()];
        parameters.extend(query.namespace.as_deref().map(Cell::from));
        let in_namespace = if query.namespace.is_some() { "AND namespace = $3" } else { "" };
        let is_within = "first_at >= $1 AND last_at < $2";

        let keys =
            query.columns().map(|(name, is_kept)| if is_kept { name } else { "''" }).join(", ");
        let grouped = Vec::from_iter(
            query.columns().into_iter().filter_map(|(name, is_kept)| is_kept.then_some(name)),
        );
        let sums = Vec::from_iter(
            Totals::names().split(", ").map(|name| format!("CAST(sum({name}) AS BIGINT)")),
        );
        let sums = format!(
            "SELECT {keys}, min(currency), max(currency), {} FROM celln_authz_usage WHERE {is_within} {in_namespace} GROUP BY {}",
            sums.join(", "),
            grouped.join(", "),
        );
        let mut lines = BTreeMap::<Group, UsageLine>::new();
        let mut add = |group, currencies: [Option<String>; 2], totals| {
            let line: &mut UsageLine = lines.entry(group).or_default();
            line.totals.add(totals);
            for currency in currencies.iter().flatten().flat_map(|joined| joined.split(AND)) {
                let first = line.currency.get_or_insert_with(|| currency.into());
                ensure!(
                    *first == currency,
                    "these calls were priced in both {first} and {currency}: separate them with `--since` or `--until`"
                );
            }
            Ok(())
        };
        for Sum { group, currencies, totals } in self.store.query(sums, parameters.clone()).await? {
            add(group, [currencies.first, currencies.last], totals)?;
        }
        if query.time == (i64::MIN..i64::MAX) {
            return Ok(lines);
        }

        let straddling = UsageRow::select(&format!(
            "WHERE last_at >= $1 AND first_at < $2 AND NOT ({is_within}) {in_namespace}"
        ));
        for row in self.store.query::<UsageRow>(straddling, parameters).await? {
            let of_run = ReservationRow::select("WHERE budget_id = $1");
            let calls: Vec<ReservationRow> =
                self.store.query(of_run, vec![row.budget_id.as_str().into()]).await?;
            if calls.is_empty() && query.time.contains(&row.first_at) {
                add(query.group_of(&row), [row.currency.clone(), None], row.totals)?;
            }
            for call in calls {
                let is_of_row = call.state != State::InFlight
                    && (row.first_at..=row.last_at).contains(&call.time());
                if is_of_row && query.time.contains(&call.time()) {
                    add(query.group_of(&row), [call.currency.clone(), None], call.totals())?;
                }
            }
        }
        Ok(lines)
    }
}
