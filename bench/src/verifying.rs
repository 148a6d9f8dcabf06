//! Times verifying through the library.

use std::{fs, thread};

use anyhow::Result;
use celln_authz::{Component, Verifier};
use celln_authz_testing::repository;

use crate::peer::verifier::Peer;
use crate::timing::{race, verify_strict};
use crate::workload::{Call, JWKS, calls};

pub const TOOL_COUNTS: [usize; 4] = [0, 3, 8, 24];

pub fn verifier(component: &Component) -> Result<Verifier> {
    Ok(component.verifier(fs::read(repository(JWKS))?)?)
}

pub fn verify(verifier: &Verifier, call: &Call) {
    verifier
        .verify(&call.credential, &call.decision, &call.context)
        .expect("the workload is valid");
}

pub fn against_peer(component: &Component) -> Result<()> {
    const ROUNDS: usize = 60;
    const CALLS: usize = 100;
    let verifier = verifier(component)?;
    let peer = Peer::new()?;
    println!(
        "verify, beside jsonwebtoken + jsonschema + serde_jcs (x: multiples of native verify_strict)"
    );
    println!("tools  bytes  strict µs  peer x  new x  again x  new: speed  again: speed");
    for tools in TOOL_COUNTS {
        let work = calls(component, tools, (ROUNDS + 1) * CALLS)?;
        let [strict, theirs, new, again] = race(
            ROUNDS,
            CALLS,
            [
                &mut verify_strict(),
                &mut |index| peer.verify(&work[index]).expect("the workload is valid"),
                &mut |index| verify(&verifier, &work[index]),
                // This repeats the last credential that the contestant above verified in this round.
                &mut |index| verify(&verifier, &work[index / CALLS * CALLS + CALLS - 1]),
            ],
        );
        println!(
            "{tools:5}  {:5}  {:9.1}  {:6.2}  {:5.2}  {:7.3}  {:10.2}  {:12.1}",
            work[0].decision.len(),
            strict.micros(),
            theirs.over(&strict),
            new.over(&strict),
            again.over(&strict),
            theirs.over(&new),
            theirs.over(&again),
        );
    }
    Ok(())
}

pub fn across_threads(component: &Component) -> Result<()> {
    const ROUNDS: usize = 15;
    const CALLS: usize = 1000;
    const REPEATS: usize = 20_000;
    let verifier = verifier(component)?;
    println!("two threads on one verifier: calls per second, as a multiple of one thread's");
    println!("tools  verify_strict   new  again");
    for tools in [3, 24] {
        let work = calls(component, tools, 3 * (ROUNDS + 1) * CALLS)?;
        let strict = speedup(ROUNDS, |_| (0..CALLS).for_each(verify_strict()));
        let new = speedup(ROUNDS, |share| {
            work[share * CALLS..][..CALLS].iter().for_each(|call| verify(&verifier, call))
        });
        let again =
            speedup(ROUNDS, |share| (0..REPEATS).for_each(|_| verify(&verifier, &work[share])));
        println!("{tools:5}  {strict:13.2}  {new:4.2}  {again:5.2}");
    }
    Ok(())
}

/// Returns the throughput of two threads as a multiple of one thread's. `work` is given a number that no other share of
/// the work has.
fn speedup(rounds: usize, work: impl Fn(usize) + Sync) -> f64 {
    let on_threads = |shares: std::ops::Range<usize>| {
        thread::scope(|scope| {
            shares.for_each(|share| {
                drop(scope.spawn({
                    let work = &work;
                    move || work(share)
                }))
            })
        });
    };
    let [one, two] = race(
        rounds,
        1,
        [&mut |round| on_threads(3 * round..3 * round + 1), &mut |round| {
            on_threads(3 * round + 1..3 * round + 3)
        }],
    );
    2.0 * one.over(&two)
}
