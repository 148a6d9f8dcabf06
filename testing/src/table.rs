//! Runs the resolver's rule tables in `cases/`. A line is `EDITS => EXPECTED`, each a list split by ` ; `.
//!
//! | Edit of the default [`World`] | Meaning |
//! |---|---|
//! | `/path = VALUE` | Set it. `{base,tier}` in a path sets both |
//! | `-/path` | Remove it |
//! | `harness`, `direct`, `enduring`, `keyless`, `sympozium`, `open` | That variant of the world |
//!
//! A value is JSON, or a `/path` to copy. `<x*9>` in it is nine of `x`, and `<"a",*2>` a list's items.
//!
//! | Expected | Meaning |
//! |---|---|
//! | `accept`, `mistake` or a reason | Always first |
//! | `Code@/object/path` | Every finding and then every warning, in order. `@` defaults to the last edit's path |
//! | `/path = JSON` | A member of the decision, of `/runtimeLimits`, or of `/sources` |

use std::fs;

use serde_json::Value;

use crate::{World, repository};

/// A resolver's answer, reduced to what a table can say. Enums are spelt as `Debug` prints them.
#[derive(Debug, Default)]
pub struct Outcome {
    pub verdict: String,
    /// The code, the object's name and the path of each finding and warning.
    pub findings: Vec<(String, String, String)>,
    pub values: Value,
}

/// Reduces a `Result<Resolution, Denial>`, from the guest's bindings or the host's, to an [`Outcome`].
#[macro_export]
macro_rules! outcome {
    ($verdict:expr) => {{
        let mut outcome = $crate::table::Outcome::default();
        let findings = match $verdict {
            Ok(accepted) => {
                let limits = &accepted.runtime_limits;
                outcome.verdict = "accept".into();
                outcome.values = accepted.canonical.parse().unwrap();
                outcome.values["runtimeLimits"] = [
                    limits.timeout_millis,
                    limits.memory_bytes,
                    limits.task_bytes,
                    limits.output_bytes,
                ]
                .into();
                for source in &accepted.sources {
                    let limit = format!(
                        "{:?}{}",
                        source.limit,
                        source.tool.map_or(String::new(), |tool| tool.to_string())
                    );
                    let object = &accepted.read_set[source.object as usize].object.name;
                    outcome.values["sources"][&limit["Limit::".len()..]] =
                        format!("/{object}{}", source.path).into();
                }
                accepted.warnings
            }
            Err(denial) => {
                outcome.verdict = format!("{:?}", denial.reason).replace("Reason::", "");
                [denial.findings, denial.warnings].concat()
            }
        };
        for finding in findings {
            let code = format!("{:?}", finding.code).replace("FindingCode::", "");
            outcome.findings.push((code, finding.at.object.name, finding.at.path));
        }
        outcome
    }};
}

impl Outcome {
    pub fn mistake() -> Self {
        Self { verdict: "mistake".into(), ..Self::default() }
    }
}

/// Runs every line of every table, and fails with all those that differ.
pub fn run(mut resolve: impl FnMut(&World) -> Outcome) {
    let mut files: Vec<_> = fs::read_dir(repository("testing/cases"))
        .unwrap()
        .map(|entry| entry.unwrap().path())
        .collect();
    files.sort();
    let mut failures = Vec::new();
    let mut count = 0;
    for file in files {
        let table = fs::read_to_string(&file).unwrap();
        for (number, line) in
            (1..).zip(table.lines()).filter(|(_, line)| !line.is_empty() && !line.starts_with('#'))
        {
            let (edits, expected) = line.split_once(" => ").expect("a line has ` => `");
            let (world, last_path) = edits
                .split(" ; ")
                .fold((World::default(), ""), |(world, _), edit| apply(world, edit));
            if let Err(got) = compare(&resolve(&world), expected, last_path) {
                failures.push(format!(
                    "{}:{number}: {line}\n    got {got}",
                    file.file_name().unwrap().display()
                ));
            }
            count += 1;
        }
    }
    assert!(
        count > 0 && failures.is_empty(),
        "{} of {count} lines failed:\n{}",
        failures.len(),
        failures.join("\n")
    );
}

fn apply(world: World, edit: &str) -> (World, &str) {
    match (edit, edit.split_once(" = ")) {
        ("harness", _) => (world, ""),
        ("direct", _) => (world.direct(), ""),
        ("enduring", _) => (world.enduring(), ""),
        ("keyless", _) => (world.keyless(), ""),
        ("sympozium", _) => (world.sympozium(), ""),
        ("open", _) => (world.open(), ""),
        (_, None) => (world.without(&edit[1..]), &edit[1..]),
        (_, Some((path, text))) => {
            let value = if text.starts_with('/') { world.get(text).clone() } else { json(text) };
            let names = if path.contains("{base,tier}") { &["base", "tier"][..] } else { &[""] };
            (
                names.iter().fold(world, |world, name| {
                    world.with(&path.replace("{base,tier}", name), value.clone())
                }),
                path,
            )
        }
    }
}

fn json(text: &str) -> Value {
    let mut text = text.to_owned();
    while let Some((before, part, count, after)) = repetition(&text) {
        text = format!("{before}{}{after}", part.repeat(count).trim_end_matches(','));
    }
    text.parse().unwrap_or_else(|error| panic!("{text}: {error}"))
}

fn repetition(text: &str) -> Option<(&str, &str, usize, &str)> {
    let (before, after) = text.split_once('>')?;
    let (before, inside) = before.rsplit_once('<')?;
    let (part, count) = inside.rsplit_once('*')?;
    Some((before, part, count.parse().ok()?, after))
}

fn compare(outcome: &Outcome, expected: &str, last_path: &str) -> Result<(), String> {
    let (values, words): (Vec<_>, Vec<_>) =
        expected.split(" ; ").partition(|item| item.starts_with('/'));
    let place = |word: &&str| {
        if word.contains('@') { (*word).to_owned() } else { format!("{word}@{last_path}") }
    };
    let wanted: Vec<_> =
        [words[0].to_owned()].into_iter().chain(words[1..].iter().map(place)).collect();
    let findings = outcome
        .findings
        .iter()
        .map(|(code, name, path)| format!("{code}@/{}{path}", name.replace("team", "namespace")));
    let got: Vec<_> = [outcome.verdict.clone()].into_iter().chain(findings).collect();
    if got != wanted {
        return Err(got.join(" ; "));
    }
    values.iter().try_for_each(|item| {
        let (path, text) = item.split_once(" = ").expect("a value has ` = `");
        let got = outcome.values.pointer(path);
        if got == Some(&json(text)) {
            Ok(())
        } else {
            Err(format!("{path} = {}", got.unwrap_or(&"absent".into())))
        }
    })
}
