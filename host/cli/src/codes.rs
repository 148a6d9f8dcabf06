//! Looks up what each reason and finding code means, in the manual's page of codes.

pub fn meaning(code: &str) -> Option<&'static str> {
    all().find(|(known, _)| *known == code).map(|(_, meaning)| meaning)
}

/// Returns every code with its meaning. One row of the page's tables may name several codes.
pub fn all() -> impl Iterator<Item = (&'static str, &'static str)> {
    let rows = include_str!("../codes.md")
        .lines()
        .filter_map(|line| line.strip_prefix("| `")?.strip_suffix(" |")?.split_once("` | "));
    rows.flat_map(|(codes, meaning)| codes.split("`, `").map(move |code| (code, meaning)))
}
