//! Times several contestants in turn, so that a drift in the machine's speed affects them all.

use std::hint::black_box;
use std::time::Instant;

use ed25519_dalek::{Signer, SigningKey};

/// The seconds that one call took, in each round.
pub struct Times(pub Vec<f64>);

/// A function to time. It is given the number of the call, which differs on each of its calls.
pub type Contestant<'a> = &'a mut dyn FnMut(usize);

/// Makes `calls` calls of each contestant in every round, after one round to warm up.
pub fn race<const N: usize>(
    rounds: usize,
    calls: usize,
    mut contestants: [Contestant<'_>; N],
) -> [Times; N] {
    let mut times = [(); N].map(|()| Times(Vec::new()));
    for round in 0..=rounds {
        for (contestant, times) in contestants.iter_mut().zip(&mut times) {
            let start = Instant::now();
            (round * calls..(round + 1) * calls).for_each(&mut **contestant);
            if round > 0 {
                times.0.push(start.elapsed().as_secs_f64() / calls as f64);
            }
        }
    }
    times
}

impl Times {
    pub fn micros(&self) -> f64 {
        1e6 * median(self.0.clone())
    }

    /// Returns how many times as long as `other` this takes, as the median over the rounds.
    pub fn over(&self, other: &Self) -> f64 {
        median(self.0.iter().zip(&other.0).map(|(own, other)| own / other).collect())
    }
}

fn median(mut values: Vec<f64>) -> f64 {
    values.sort_by(f64::total_cmp);
    values[values.len() / 2]
}

/// Returns the contestant that tables use as their unit: one native `verify_strict` over as much text as a credential
/// signs.
pub fn verify_strict() -> impl FnMut(usize) {
    let key = SigningKey::from_bytes(&[7; 32]);
    let message = [b'm'; 700];
    let public = key.verifying_key();
    let signature = key.sign(&message);
    move |_| {
        black_box(&public)
            .verify_strict(black_box(&message), &signature)
            .expect("it was just signed")
    }
}
