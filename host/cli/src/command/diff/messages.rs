//! Writes a diff for people to read in a terminal, a pull request or an HTML page.

use std::collections::BTreeSet;

use celln_authz::{Denial, Escaped, FindingCode, Kind, Label, Resolution};
use celln_authz_authoring::NAME_LABEL;
use celln_authz_authoring::diff::{Amount, Change, ChangedLimit, Diff, Direction, QuotaChange};

use celln_authz_authoring::history::Impact;

use super::history;
use crate::output::{bad, count, faint, good, some_of, strong};
use crate::reports::markdown::code;
use crate::reports::page::{Report, Section};

/// The most items in one Markdown list. A comment on a pull request has a limit on its size.
const MAX_IN_MARKDOWN: usize = 100;

/// A function that makes a user's text safe in the output format.
type Quote = fn(&str) -> String;

pub fn text(diff: &Diff, impact: Option<&Impact>) -> String {
    let quote: Quote = |text| Escaped(text).to_string();
    let mut text = String::new();
    for DescribedChange { direction, title, details } in describe_changes(diff, quote) {
        let style = if direction == Direction::Wider { bad } else { good };
        text += &format!("{} {}\n", style(direction.name()), strong(title));
        text.extend(
            details.into_iter().map(|(name, detail)| {
                format!("  {} {detail}\n", faint(format_args!("{name:<10}")))
            }),
        );
        text += "\n";
    }
    text.extend(ended(diff, quote).map(|run| format!("{} {run}\n\n", bad("ends the turns of"))));
    if let Some(impact) = impact {
        text += &format!("{}: {}\n", strong("history"), history::summary(impact));
        text.extend(history::causes(impact, quote).map(|cause| format!("  {cause}\n")));
        let not_judged = history::not_judged(impact);
        text.extend(not_judged.iter().map(|what| format!("  {} {what}\n", faint("not judged:"))));
        text += "\n";
    }
    text.extend(diff.caveats.iter().map(|caveat| format!("{}: {caveat}\n", strong("note"))));
    text + &format!("{}: {}", strong(diff.verdict()), summary(diff))
}

pub fn markdown(diff: &Diff, impact: Option<&Impact>) -> String {
    let mut text = format!("### Policy diff: {}\n\n{}.\n", diff.verdict(), summary(diff));
    text.extend(diff.caveats.iter().map(|caveat| format!("\n> Note: {caveat}.\n")));
    let changes =
        describe_changes(diff, code).map(|DescribedChange { direction, title, details }| {
            let details: String =
                details.iter().map(|(name, detail)| format!("\n  - {name}: {detail}")).collect();
            format!("**{}** {title}{details}", direction.name())
        });
    text += &markdown_list(changes);
    text += &markdown_list(ended(diff, code).map(|run| format!("**ends the turns of** {run}")));
    if let Some(impact) = impact {
        text += &format!("\n\n**History:** {}.\n", history::summary(impact));
        text += &markdown_list(history::causes(impact, code));
        text += &markdown_list(
            history::not_judged(impact).iter().map(|what| format!("Not judged: {what}")),
        );
    }
    text
}

fn markdown_list(mut items: impl Iterator<Item = String>) -> String {
    let text =
        String::from_iter(items.by_ref().take(MAX_IN_MARKDOWN).map(|item| format!("\n- {item}")));
    match items.count() {
        0 => text,
        more => format!("{text}\n- and {more} more, which `--format text` lists"),
    }
}

/// Returns the text that goes above the matrix of an HTML page.
pub fn for_page(diff: &Diff, impact: Option<&Impact>) -> Report {
    let quote: Quote = |text| Escaped(text).to_string();
    let changes =
        describe_changes(diff, quote).map(|DescribedChange { direction, title, details }| {
            Section {
                mark: direction.name(),
                title,
                lines: details
                    .into_iter()
                    .map(|(name, detail)| format!("{name}: {detail}"))
                    .collect(),
            }
        });
    let ended =
        ended(diff, quote).map(|run| Section { mark: "ends turns", title: run, lines: Vec::new() });
    let history = impact.map(|impact| {
        let not_judged =
            history::not_judged(impact).into_iter().map(|what| format!("not judged: {what}"));
        let lines = history::causes(impact, quote).chain(not_judged).collect();
        Section { mark: "history", title: history::summary(impact), lines }
    });
    let caveats = diff.caveats.iter().map(|caveat| Section {
        mark: "note",
        title: caveat.to_string(),
        lines: Vec::new(),
    });
    Report {
        title: format!("Policy diff: {}", diff.verdict()),
        summary: summary(diff),
        sections: history.into_iter().chain(caveats).chain(changes).chain(ended).collect(),
    }
}

fn summary(diff: &Diff) -> String {
    let wider = diff.count(Direction::Wider);
    let changes = match wider + diff.count(Direction::Narrower) {
        0 => "every request has the same permissions, in every namespace".into(),
        all => format!("{}, {wider} wider and {} narrower", count(all, "change"), all - wider),
    };
    match diff.ends_turns_of.len() {
        0 => changes,
        runs => format!("{changes}; it ends the turns of {}", count(runs, "enduring run")),
    }
}

/// One change, described in words.
struct DescribedChange {
    direction: Direction,
    title: String,
    details: Vec<(&'static str, String)>,
}

fn describe_changes(diff: &Diff, quote: Quote) -> impl Iterator<Item = DescribedChange> {
    let of_policies = diff.changes.iter().map(move |change| DescribedChange {
        direction: change.difference.direction,
        title: change.difference.title(quote),
        details: details(change, quote).collect(),
    });
    of_policies
        .chain(diff.quota_changes.iter().map(move |change| describe_quota_change(change, quote)))
}

fn describe_quota_change(
    QuotaChange { limit, namespaces, labels }: &QuotaChange,
    quote: Quote,
) -> DescribedChange {
    let ChangedLimit { direction, subject, name, before, after } = limit;
    let [before, after] = [before, after].map(|amount| amount.as_deref().unwrap_or("none"));
    let details = labels.iter().flat_map(|labels| {
        [("namespaces", listed(namespaces, quote)), ("labels", pairs(labels.iter(), quote))]
    });
    DescribedChange {
        direction: *direction,
        title: format!("{}: {name} from {before} to {after}", quote(subject)),
        details: details.collect(),
    }
}

fn listed(namespaces: &BTreeSet<String>, quote: Quote) -> String {
    if namespaces.is_empty() {
        "none in the files".into()
    } else {
        some_of(namespaces.iter().map(|name| quote(name)))
    }
}

fn pairs<'l>(labels: impl Iterator<Item = &'l Label>, quote: Quote) -> String {
    let pairs = Vec::from_iter(labels.map(|Label { key, value }| quote(&format!("{key}={value}"))));
    if pairs.is_empty() { "none".into() } else { pairs.join(", ") }
}

fn details(
    Change { difference, namespaces, witness, before, after }: &Change,
    quote: Quote,
) -> impl Iterator<Item = (&'static str, String)> {
    // The `namespaces` line already names a relabelled namespace, so its name label is left out.
    let is_shown =
        |label: &&Label| witness.labels[0] == witness.labels[1] || label.key != NAME_LABEL;
    let [labels, relabelled] =
        witness.labels.each_ref().map(|labels| pairs(labels.iter().filter(is_shown), quote));
    let [granted_before, granted_after] = match difference.amount {
        Amount::Limit { before, after, .. } => {
            [before, after].map(|number| format!("accept, up to {number}"))
        }
        Amount::Whole => ["accept"; 2].map(String::from),
    };
    let verdict = |verdict: &Result<Resolution, Denial>, granted: String| {
        verdict.as_ref().map_or_else(|denial| refusal(denial, quote), |_| granted)
    };
    [
        ("namespaces", listed(namespaces, quote)),
        (
            "labels",
            if labels == relabelled { labels } else { format!("{labels}; and then {relabelled}") },
        ),
        ("request", quote(&witness.summary())),
        ("before", verdict(before, granted_before)),
        ("after", verdict(after, granted_after)),
    ]
    .into_iter()
}

fn ended(diff: &Diff, quote: Quote) -> impl Iterator<Item = String> {
    diff.ends_turns_of.iter().map(move |(run, denial)| {
        let run = quote(&format!("{}/{}", run.namespace, run.name));
        match denial.findings.first().filter(|first| first.code == FindingCode::ChangedSinceStart) {
            Some(first) => format!(
                "{run}, if it is live: any change to its {} ends a conversation",
                quote(&first.subject)
            ),
            None => format!("{run}, if it is live: {}", refusal(denial, quote)),
        }
    })
}

fn refusal(denial: &Denial, quote: Quote) -> String {
    // Only a policy is worth naming, because any other object belongs to the witness itself.
    let cause = denial.findings.first().map(|first| match first.at.object.kind {
        Kind::CellnExecutionPolicy => {
            format!(" ({} in policy {})", first.code, quote(&first.at.object.name))
        }
        _ => format!(" ({})", first.code),
    });
    format!("reject {}{}", denial.reason, cause.unwrap_or_default())
}
