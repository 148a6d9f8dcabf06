//! Runs property tests from a fixed seed.

use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed, TestRunner};

/// Runs `test` on `cases` values. `test` returns whether the value was of the sort that the property is about. At least
/// a tenth must be, so that no property holds only because it had no examples.
pub fn check<S: Strategy>(cases: u32, values: S, test: impl Fn(S::Value) -> bool) {
    let config = Config {
        cases,
        rng_seed: RngSeed::Fixed(2026),
        failure_persistence: None,
        ..Config::default()
    };
    let relevant = std::cell::Cell::new(0);
    let outcome = TestRunner::new(config).run(&values, |value| {
        relevant.set(relevant.get() + u32::from(test(value)));
        Ok(())
    });
    outcome.unwrap();
    assert!(relevant.get() * 10 >= cases, "only {} of {cases} cases were relevant", relevant.get());
}
