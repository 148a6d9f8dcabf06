//! Times every command, library call and endpoint, on one input and on another ten times as large.

pub mod commands;
pub mod endpoints;
mod inputs;
pub use inputs::Platform;
pub mod library;

use crate::timing::Times;

const SCALES: [usize; 2] = [1, 10];

fn heading(what: &str, unit: &str, more: &str) {
    println!(
        "{what:48}  {:>9}  {:>9}  growth{more}",
        format!("small {unit}"),
        format!("large {unit}")
    );
}

fn row(name: &str, [small, large]: &[Times; 2], micros_in_unit: f64) -> String {
    let [before, after] = [small, large].map(|times| times.micros() / micros_in_unit);
    format!("{name:48}  {before:9.1}  {after:9.1}  {:6.1}", large.over(small))
}
