//! `ledger usage` adds up the requests, tokens and cost of model calls.

use anyhow::Result;
use celln_authz::{Escaped, Measure};
use celln_authz_gateway::ledger::{By, Group, Ledger, UsageLine, UsageQuery};
use serde_json::{Map, Value, json};

use crate::output::{Format, Output, note, strong};
use crate::time;

#[derive(clap::Args)]
pub struct Query {
    /// What gets a line of its own
    #[arg(long, value_delimiter = ',', default_value = "namespace,model")]
    by: Vec<Key>,
    /// Only this namespace
    #[arg(short, long, value_name = "NS")]
    namespace: Option<String>,
    /// Only calls from this time on: a UTC date, RFC 3339 or Unix seconds
    #[arg(long, value_name = "T", value_parser = time::parse_day_or_time)]
    since: Option<i64>,
    /// Only calls before this time
    #[arg(long, value_name = "T", value_parser = time::parse_day_or_time)]
    until: Option<i64>,
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum Key {
    Namespace,
    Model,
    Run,
    Day,
}

/// The name and value of each column of a line, in order. A null value is unknown.
type Cells = Vec<(&'static str, Value)>;

impl Query {
    pub async fn print(self, ledger: &Ledger, output: &mut Output) -> Result<()> {
        let by = self.by.iter().map(|key| match key {
            Key::Namespace => By::Namespace,
            Key::Model => By::Model,
            Key::Run => By::Run,
            Key::Day => By::Day,
        });
        let time = self.since.unwrap_or(i64::MIN)..self.until.unwrap_or(i64::MAX);
        let lines = ledger
            .usage(&UsageQuery { by: by.collect(), namespace: self.namespace.clone(), time })
            .await?;
        let rows = lines.iter().map(|(group, line)| self.cells(group, line));
        let header = self.cells(&Group::default(), &UsageLine::default());
        let header = Vec::from_iter(header.into_iter().map(|(name, _)| name));
        match output.format {
            Format::Json => {
                let is_shown = |(name, value): &(_, Value)| {
                    !value.is_null()
                        || matches!(*name, "inputTokens" | "cachedInputTokens" | "outputTokens")
                };
                for row in rows {
                    output.json(&Map::from_iter(
                        row.into_iter().filter(is_shown).map(|(name, value)| (name.into(), value)),
                    ))?;
                }
            }
            Format::Csv => {
                output.bytes(format!("{}\n", header.join(",")).as_bytes())?;
                for row in rows {
                    output.bytes(
                        format!(
                            "{}\n",
                            Vec::from_iter(row.iter().map(|(_, value)| csv_cell(value))).join(",")
                        )
                        .as_bytes(),
                    )?;
                }
            }
            _ if lines.is_empty() => note("no call has ended in that time"),
            _ => output.text(table(&header, rows.collect()))?,
        }
        Ok(())
    }

    fn cells(&self, group: &Group, UsageLine { totals, currency }: &UsageLine) -> Cells {
        let mut cells = Cells::new();
        if self.by.contains(&Key::Day) {
            let day = time::show(group.day.parse().unwrap_or(0) * 86_400);
            cells.push(("day", json!(day.split('T').next())));
        }
        if self.by.contains(&Key::Namespace) {
            cells.push(("namespace", json!(group.namespace)));
        }
        if self.by.contains(&Key::Run) {
            cells.push(("run", json!(format!("{}/{}", group.namespace, group.run_name))));
            cells.push(("runUid", json!(group.run_uid)));
        }
        if self.by.contains(&Key::Model) {
            cells.push(("model", json!(group.model)));
        }
        let known =
            |amount: u64, unknown: u64| json!((unknown < totals.requests).then_some(amount));
        let money = |amount| json!(currency.as_ref().map(|_| Measure::Cost.show(amount)));
        let unless_zero = |count: u64| json!((count > 0).then_some(count));
        cells.extend([
            ("requests", json!(totals.requests)),
            ("inputTokens", known(totals.input_tokens, totals.unknown_input_requests)),
            ("cachedInputTokens", known(totals.cached_input_tokens, totals.unknown_input_requests)),
            ("outputTokens", known(totals.output_tokens, totals.unknown_output_requests)),
            ("cost", money(totals.cost)),
            ("currency", json!(currency)),
            (
                "estimatedCost",
                if totals.estimated_cost > 0 { money(totals.estimated_cost) } else { Value::Null },
            ),
            ("unknownInputRequests", unless_zero(totals.unknown_input_requests)),
            ("unknownOutputRequests", unless_zero(totals.unknown_output_requests)),
            (
                "unpricedRequests",
                unless_zero(currency.as_ref().map_or(0, |_| totals.unpriced_requests)),
            ),
        ]);
        cells
    }
}

/// Returns a value as a CSV cell that stays text. A spreadsheet runs a cell that starts like a formula, and a tenant
/// chooses its model's name.
fn csv_cell(value: &Value) -> String {
    let Value::String(text) = value else {
        return if value.is_null() { String::new() } else { value.to_string() };
    };
    let text = Escaped(text).to_string();
    let guard =
        if text.starts_with(|first: char| first.is_ascii_alphanumeric()) { "" } else { "'" };
    if text.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-./:_".contains(&byte)) {
        return format!("{guard}{text}");
    }
    // A spreadsheet that splits at semicolons would start a new cell after one, even inside quotes.
    format!("\"{guard}{}\"", text.replace('"', "\"\"").replace(';', ";'"))
}

/// Lays the rows out as a table. A column that is empty in every row is left out, unless it counts tokens.
fn table(header: &[&str], rows: Vec<Cells>) -> String {
    let mut lines = vec![String::new(); 1 + rows.len()];
    for (index, name) in header.iter().enumerate() {
        let is_tokens = name.ends_with("Tokens");
        let values = Vec::from_iter(
            rows.iter().map(|row| row.get(index).map_or(&Value::Null, |(_, value)| value)),
        );
        if !is_tokens && values.iter().all(|value| value.is_null()) {
            continue;
        }
        let cell = |value: &Value| match value {
            Value::Null => if is_tokens { "unknown" } else { "-" }.into(),
            Value::String(text) => Escaped(text).to_string(),
            number => number.to_string(),
        };
        let column =
            Vec::from_iter([name.to_string()].into_iter().chain(values.into_iter().map(cell)));
        let width = column.iter().map(|cell| cell.chars().count()).max().unwrap_or(0);
        lines.iter_mut().zip(column).for_each(|(line, cell)| *line += &format!("{cell:<width$}  "));
    }
    if let Some(heading) = lines.first_mut() {
        *heading = strong(heading.trim_end());
    }
    Vec::from_iter(lines.iter().map(|line| line.trim_end())).join("\n")
}
