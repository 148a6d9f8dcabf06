//! Checks that a duration that parses has the value that floating-point arithmetic gives for its terms.
#![no_main]

use celln_authz_rules::parsers::whole_seconds;

libfuzzer_sys::fuzz_target!(|text: &str| {
    let Some(seconds) = whole_seconds(text) else { return };
    let terms = text.trim_start_matches(['+', '-']);
    let numbers = terms
        .split(char::is_alphabetic)
        .filter(|number| !number.is_empty())
        .map(|number| number.parse::<f64>().unwrap());
    let units = terms
        .split(|character: char| !character.is_alphabetic())
        .filter(|unit| !unit.is_empty())
        .map(|unit| match unit {
            "h" => 3600.0,
            "m" => 60.0,
            "s" => 1.0,
            "ms" => 1e-3,
            "us" | "\u{b5}s" | "\u{3bc}s" => 1e-6,
            "ns" => 1e-9,
            other => panic!("{other} is no unit"),
        });
    let length: f64 = numbers.zip(units).map(|(number, unit)| number * unit).sum();
    assert!((-0.001..1.001).contains(&(length - seconds.abs() as f64)), "{seconds} for {length}");
    assert!(seconds == 0 || (seconds < 0) == text.starts_with('-'));
});
