//! Compares the quota rules with a simple model, which keeps every call and adds them up by another calendar library.

use celln_authz_rules::api::*;
use celln_authz_rules::{hold_quotas, price_usage, quota_states, settle_quotas, worst_case};
use celln_authz_testing::check;
use jiff::ToSpan;
use proptest::collection::vec;
use proptest::prelude::*;

const NOTHING: Quantities = Quantities { requests: 0, input_tokens: 0, output_tokens: 0, cost: 0 };
const EMPTY: Tally = Tally { spent: NOTHING, held: NOTHING };
const NEW_POOL: QuotaPool = QuotaPool { latest: 0, day: EMPTY, week: EMPTY, month: EMPTY };
const NO_LIMITS: QuotaLimits =
    QuotaLimits { requests: None, input_tokens: None, output_tokens: None, cost: None };

fn period_of(period: Period, time: i64) -> (i16, i16) {
    let date = jiff::civil::date(1970, 1, 1) + (time / 86_400).days();
    match period {
        Period::Day => (date.year(), date.day_of_year()),
        Period::Week => (date.iso_week_date().year(), date.iso_week_date().week().into()),
        Period::Month => (date.year(), date.month().into()),
    }
}

fn quota(per: QuotaScope, period: Period, limits: QuotaLimits) -> Quota {
    Quota { name: "q".into(), per, period: (per != QuotaScope::Run).then_some(period), limits }
}

struct Call {
    /// The run's number. Runs 0 and 1 are in one namespace, and runs 2 and 3 in another.
    run: usize,
    at: i64,
    held: u64,
    charged: Option<u64>,
}

/// Returns the output tokens that are spent and held in the pool that would count this run at `now`.
fn modelled(calls: &[Call], quota: &Quota, run: usize, now: i64) -> [u64; 2] {
    let counted = calls.iter().filter(|call| {
        let shares_pool = match quota.per {
            QuotaScope::Run => call.run == run,
            QuotaScope::Namespace => call.run / 2 == run / 2,
            QuotaScope::All => true,
        };
        shares_pool
            && quota
                .period
                .is_none_or(|period| period_of(period, call.at) == period_of(period, now))
    });
    counted.fold([0, 0], |[spent, held], call| {
        call.charged.map_or([spent, held + call.held], |used| [spent + used, held])
    })
}

#[test]
fn holds_and_charges_match_the_model_across_period_boundaries() {
    let periods = || prop::sample::select(vec![Period::Day, Period::Week, Period::Month]);
    // Each step has a wait, a run, tokens, and whether it makes a call or ends one. The quotas' periods change from
    // step to step.
    let waits = prop::sample::select(vec![0, 0, 0, 1, 3600, 86_399, 86_400, 5 * 86_400]);
    let steps = vec((waits, 0..4_usize, 0..60_u64, any::<bool>(), periods(), periods()), 80);
    check(100, (1_700_000_000..4_200_000_000_i64, steps), |(mut now, steps)| {
        let mut runs = [EMPTY; 4];
        let mut namespaces = [NEW_POOL; 2];
        let mut shared = NEW_POOL;
        let mut calls = Vec::<Call>::new();
        let mut refusals = 0;
        let tokens = |output_tokens| Quantities { output_tokens, ..NOTHING };
        for (wait, run, amount, is_new, own_period, shared_period) in steps {
            now += wait;
            let open = calls
                .iter()
                .rposition(|call| call.charged.is_none() && call.run == run)
                .filter(|_| !is_new);
            let accounts =
                Accounts { run: runs[run], namespace: namespaces[run / 2], shared: vec![shared] };
            let changed = if let Some(call) = open.map(|index| &mut calls[index]) {
                call.charged = Some(amount);
                settle_quotas(accounts, tokens(call.held), tokens(amount), call.at).unwrap()
            } else {
                let quotas = [
                    (QuotaScope::Run, own_period, 400),
                    (QuotaScope::Namespace, own_period, 150),
                    (QuotaScope::All, shared_period, 220),
                ]
                .map(|(per, period, limit)| {
                    quota(per, period, QuotaLimits { output_tokens: Some(limit), ..NO_LIMITS })
                });
                let mut fits = true;
                for (quota, state) in
                    quotas.iter().zip(quota_states(&quotas, accounts.clone(), now).unwrap())
                {
                    let [spent, held] = modelled(&calls, quota, run, now);
                    assert_eq!(
                        [state.tally.spent.output_tokens, state.tally.held.output_tokens],
                        [spent, held]
                    );
                    fits &= Some(spent + held + amount) <= quota.limits.output_tokens;
                }
                let hold = hold_quotas(&quotas, accounts, tokens(amount), now);
                assert_eq!(hold.is_ok(), fits);
                let Ok(hold) = hold else {
                    refusals += 1;
                    continue;
                };
                calls.push(Call { run, at: hold.at, held: amount, charged: None });
                hold.accounts
            };
            runs[run] = changed.run;
            namespaces[run / 2] = changed.namespace;
            shared = changed.shared[0];
        }
        refusals > 0 && period_of(Period::Month, now) != period_of(Period::Month, calls[0].at)
    });
}

#[test]
fn each_period_resets_when_the_calendar_says() {
    let accounts = || Accounts { run: EMPTY, namespace: NEW_POOL, shared: Vec::new() };
    // The loop covers every day from 2027 to 2101, which includes leap years and a century year that is not one.
    for now in (1_798_761_600..4_140_000_000).step_by(86_400) {
        for period in [Period::Day, Period::Week, Period::Month] {
            let states =
                quota_states(&[quota(QuotaScope::Namespace, period, NO_LIMITS)], accounts(), now);
            let reset = states.unwrap()[0].resets_at.unwrap();
            let [own, last, next] = [now, reset - 1, reset].map(|time| period_of(period, time));
            assert!(own == last && own != next, "{period:?} at {now}");
        }
    }
}

#[test]
fn a_clock_that_is_behind_cannot_reopen_a_period() {
    let quotas =
        [quota(QuotaScope::Namespace, Period::Day, QuotaLimits { requests: Some(1), ..NO_LIMITS })];
    let one = Quantities { requests: 1, ..NOTHING };
    let midnight = 1_798_761_600;
    let accounts = Accounts { run: EMPTY, namespace: NEW_POOL, shared: Vec::new() };
    let today = hold_quotas(&quotas, accounts, one, midnight).unwrap().accounts;
    assert!(matches!(hold_quotas(&quotas, today, one, midnight - 1), Err(Failure::Refused(_))));
}

#[test]
fn money_is_exact_and_rounded_up() {
    let [input, cached_input, cache_write, output] =
        [150_000_000, 75_000_000, 187_500_000, 600_000_000];
    let price = Price {
        origin: String::new(),
        model: String::new(),
        input,
        cached_input,
        cache_write,
        output,
        max_input_tokens: Some(8000),
    };
    let worst = |has_media| {
        worst_case(CallSize { body_bytes: 100, has_media, output_tokens: 10 }, Some(&price), &[])
            .unwrap()
    };
    // 1,124 tokens at 0.1875 and 10 at 0.60 are 216.75 millionths.
    assert_eq!(
        worst(false),
        Quantities { requests: 1, input_tokens: 1124, output_tokens: 10, cost: 217 }
    );
    assert_eq!((worst(true).input_tokens, worst(true).cost), (8000, 1506));
    for (input_tokens, cached_input_tokens, cache_write_tokens, output_tokens, cost) in [
        (Some(1), 0, 0, Some(0), 1),
        (Some(0), 0, 0, Some(0), 0),
        (Some(1000), 400, 80, Some(5), 126),
        (Some(1000), 9999, 0, Some(0), 75),
        (Some(20), 0, 0, None, 9),
        (None, 0, 0, None, 217),
        (Some(20), 0, 0, Some(1_000_000), 600_003),
    ] {
        let usage = Usage { input_tokens, cached_input_tokens, cache_write_tokens, output_tokens };
        assert_eq!(price_usage(worst(false), Some(&price), usage).cost, cost, "{usage:?}");
    }
}
