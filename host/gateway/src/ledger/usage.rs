//! The bill: what calls used, added up for each run and day as they end.

use std::collections::BTreeMap;
use std::ops::Range;

use anyhow::{Result, ensure};
use celln_authz_store::{Cell, Columns, Key, Row};

use crate::ledger::rows::{ReservationRow, Rows, RunRow, State};
use crate::ledger::{BudgetId, Ledger, RunUid};

const DAY: i64 = 86_400;
/// The text between the currencies of a run's day on which the currency changed. That day's total cost means nothing.
const CURRENCY_SEPARATOR: &str = " and ";
/// The most tokens of each kind that one call adds to the bill. Its cost in millionths may be 256 times this. A
/// tenant's own server can report any number, so these limits, far above any real call, keep every sum within a
/// database's integer.
const MAX_FOR_ONE_CALL: u64 = u32::MAX as u64;

celln_authz_store::columns! {
    pub struct UsageRow {
        budget_id: BudgetId,
        day: String,
        namespace: String,
        run_name: String,
        run_uid: RunUid,
        model: String,
        first_at: i64,
        last_at: i64,
        currency: Option<String>,
        totals: Totals,
    }

    /// The sums over some calls. Tokens are as providers reported them, and money is in millionths of the currency.
    #[derive(Clone, Copy, Debug, Default)]
    pub struct Totals {
        /// The number of calls.
        pub requests: u64,
        /// The input tokens, including cached ones.
        pub input_tokens: u64,
        /// The input tokens that came from a provider's cache.
        pub cached_input_tokens: u64,
        /// The output tokens.
        pub output_tokens: u64,
        /// The money that the calls were charged.
        pub cost: u64,
        /// The part of the cost that is for calls with unknown usage, which are charged their worst case.
        pub estimated_cost: u64,
        /// The number of calls whose input tokens are unknown.
        pub unknown_input_requests: u64,
        /// The number of calls whose output tokens are unknown.
        pub unknown_output_requests: u64,
        /// The number of calls to a model that had no price.
        pub unpriced_requests: u64,
    }

    /// The labels of one line of the bill. A field is empty unless the query groups by it.
    #[derive(Clone, Default, PartialEq, Eq, PartialOrd, Ord)]
    pub struct Group {
        /// The number of days since 1970.
        pub day: String,
        /// The namespace's name.
        pub namespace: String,
        /// The run's name.
        pub run_name: String,
        /// The run's UID.
        pub run_uid: String,
        /// The model's name.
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

/// A property by which the bill can be grouped.
#[derive(Clone, Copy, PartialEq)]
pub enum By {
    /// Each namespace gets its own line.
    Namespace,
    /// Each model gets its own line.
    Model,
    /// Each run gets its own line.
    Run,
    /// Each day in UTC gets its own line.
    Day,
}

/// The calls to add up, and how to group them.
pub struct UsageQuery {
    /// The properties to group by. There must be at least one.
    pub by: Vec<By>,
    /// The only namespace to count, or `None` to count all.
    pub namespace: Option<String>,
    /// The range of Unix seconds in which a call must have been held.
    pub time: Range<i64>,
}

/// The sums for one group.
#[derive(Default)]
pub struct UsageLine {
    /// What the group's calls used and cost.
    pub totals: Totals,
    /// The currency of the cost, or `None` if none of the calls had a price.
    pub currency: Option<String>,
}

impl UsageRow {
    pub(crate) fn key(budget_id: &BudgetId, time: i64) -> Key {
        vec![budget_id.to_string(), day_of(time)]
    }
}

/// Returns the number of days from 1970 to this time, as the `day` column holds it.
fn day_of(time: i64) -> String {
    (time / DAY).to_string()
}

impl ReservationRow {
    /// Returns the time at which the call counts. Format version 1 kept no time, so there the turn's deadline stands
    /// in.
    pub(crate) fn time(&self) -> i64 {
        self.held_at.unwrap_or(self.deadline)
    }

    /// Returns what the call adds to the bill, once it has ended.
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
        let time = call.time();
        let key = UsageRow::key(&run.budget_id, call.time());
        if self.usage.get(&key).is_none() {
            self.usage.put(UsageRow {
                budget_id: run.budget_id.clone(),
                day: day_of(time),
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
                (Some(old), Some(new)) if !old.contains(&new) => {
                    Some(old + CURRENCY_SEPARATOR + &new)
                }
                (old, new) => old.or(new),
            };
            row.totals.add(call.totals());
        });
    }
}

impl UsageQuery {
    /// Returns the group's columns in order, each with whether the query groups by it. Grouping by run also groups by
    /// namespace, because a run's name is unique only there.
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
            [row.day.as_str(), &row.namespace, &row.run_name, row.run_uid.as_str(), &row.model]
                .map(
                    |value| {
                        if is_kept.next() == Some(true) { value.to_owned() } else { String::new() }
                    },
                );
        Group { day, namespace, run_name, run_uid, model }
    }
}

impl Ledger {
    /// Returns the bill, with a line for each group.
    ///
    /// A run's day that lies wholly within the time range is taken from its stored totals. A day that straddles an end
    /// of the range is added up from its calls. If those were pruned, they all count at the time of the first.
    ///
    /// # Errors
    /// The store is unavailable, or one group's calls were priced in more than one currency.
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
            for currency in
                currencies.iter().flatten().flat_map(|joined| joined.split(CURRENCY_SEPARATOR))
            {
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
