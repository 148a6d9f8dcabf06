//! Holds a call's worst case against its quotas, and later replaces the hold with what the call used.

use std::iter;

use super::calendar::LATEST_TIME;
use super::pricing::MAX_TOTAL;
use crate::api::{
    Accounts, Check, Expectation, Failure, Form, Hold, Period, Quantities, Quota, QuotaPool,
    QuotaScope, QuotaState, Reason, Tally,
};
use crate::field_error::{FieldError, Verdict, between, items, signed};

const NOTHING: Quantities = Quantities { requests: 0, input_tokens: 0, output_tokens: 0, cost: 0 };

pub fn hold_quotas(
    quotas: &[Quota],
    mut accounts: Accounts,
    worst_case: Quantities,
    now: i64,
) -> Result<Hold, Failure> {
    let at = accounts.advance(now)?;
    for (index, (quota, Tally { spent, held })) in
        quotas.iter().zip(accounts.tallies_of(quotas)?).enumerate()
    {
        let limits = quota.limits;
        let total = spent.plus(held).plus(worst_case);
        for (name, limit, total) in [
            ("requests", limits.requests, total.requests),
            ("inputTokens", limits.input_tokens, total.input_tokens),
            ("outputTokens", limits.output_tokens, total.output_tokens),
            ("cost", limits.cost, total.cost),
        ] {
            if let Some(limit) = limit.filter(|limit| total > *limit) {
                let path = format_args!("/quotas/{index}/limits/{name}");
                let field_error =
                    FieldError::number(path, Expectation::AtMost(signed(limit)), total);
                return Err(field_error.refusal(Check::Quota, Reason::BudgetExhausted));
            }
        }
    }
    accounts.change(at, |tally| tally.held = tally.held.plus(worst_case));
    Ok(Hold { accounts, at })
}

pub fn settle_quotas(
    mut accounts: Accounts,
    worst_case: Quantities,
    charge: Quantities,
    held_at: i64,
) -> Result<Accounts, Failure> {
    accounts.check_times(held_at)?;
    accounts.change(held_at, |tally| {
        tally.held = tally.held.combine(worst_case, u64::saturating_sub);
        tally.spent = tally.spent.plus(charge);
    });
    Ok(accounts)
}

pub fn quota_states(
    quotas: &[Quota],
    mut accounts: Accounts,
    now: i64,
) -> Result<Vec<QuotaState>, Failure> {
    let now = accounts.advance(now)?;
    let state = |(quota, tally): (&Quota, Tally)| QuotaState {
        tally,
        resets_at: quota.period.map(|period| period.around(now).end),
    };
    Ok(quotas.iter().zip(accounts.tallies_of(quotas)?).map(state).collect())
}

impl Accounts {
    fn pools(&mut self) -> impl Iterator<Item = &mut QuotaPool> {
        iter::once(&mut self.namespace).chain(&mut self.shared)
    }

    fn check_times(&mut self, time: i64) -> Result<(), Failure> {
        between("", time, 0..=LATEST_TIME).or_mistake("now")?;
        self.pools()
            .try_for_each(|pool| between("/latest", pool.latest, 0..=LATEST_TIME))
            .or_mistake("accounts")
    }

    /// Moves every pool to the current time and empties the tallies whose periods are over. Returns that time, which
    /// never goes back, so that a replica whose clock is behind cannot reopen a period.
    fn advance(&mut self, now: i64) -> Result<i64, Failure> {
        self.check_times(now)?;
        let now = self.pools().map(|pool| pool.latest).fold(now, i64::max);
        for pool in self.pools() {
            let latest = std::mem::replace(&mut pool.latest, now);
            for (_, tally) in pool.tallies().filter(|(period, _)| !is_same(*period, latest, now)) {
                *tally = Tally { spent: NOTHING, held: NOTHING };
            }
        }
        Ok(now)
    }

    /// Applies `change` to the run's tally, and to each other tally whose period contains this time.
    fn change(&mut self, time: i64, change: impl Fn(&mut Tally)) {
        change(&mut self.run);
        for pool in self.pools() {
            let latest = pool.latest;
            pool.tallies()
                .filter(|(period, _)| is_same(*period, latest, time))
                .for_each(|(_, tally)| change(tally));
        }
    }

    /// Returns the tally that each quota caps.
    fn tallies_of(&self, quotas: &[Quota]) -> Result<Vec<Tally>, Failure> {
        let wanted = signed(quotas.iter().filter(|quota| quota.per == QuotaScope::All).count());
        items("/shared", self.shared.len(), wanted..=wanted).or_mistake("accounts")?;
        let mut shared = self.shared.iter();
        let tally = |quota: &Quota| {
            let pool = match quota.per {
                QuotaScope::Run => return Some(self.run),
                QuotaScope::Namespace => &self.namespace,
                QuotaScope::All => shared.next()?,
            };
            Some(match quota.period? {
                Period::Day => pool.day,
                Period::Week => pool.week,
                Period::Month => pool.month,
            })
        };
        let tallies = quotas.iter().map(tally).collect::<Option<_>>();
        tallies.ok_or_else(|| FieldError::unshown("/period", Form::Present)).or_mistake("quotas")
    }
}

fn is_same(period: Period, one: i64, other: i64) -> bool {
    // The cheap test comes first, because nearly every call is on the same day as the one before it.
    Period::Day.around(one).contains(&other) || period.around(one).contains(&other)
}

impl QuotaPool {
    fn tallies(&mut self) -> impl Iterator<Item = (Period, &mut Tally)> {
        let Self { latest: _, day, week, month } = self;
        [(Period::Day, day), (Period::Week, week), (Period::Month, month)].into_iter()
    }
}

impl Quantities {
    fn plus(self, other: Self) -> Self {
        self.combine(other, |one, other| one.saturating_add(other).min(MAX_TOTAL))
    }

    fn combine(self, other: Self, each: impl Fn(u64, u64) -> u64) -> Self {
        Self {
            requests: each(self.requests, other.requests),
            input_tokens: each(self.input_tokens, other.input_tokens),
            output_tokens: each(self.output_tokens, other.output_tokens),
            cost: each(self.cost, other.cost),
        }
    }
}
