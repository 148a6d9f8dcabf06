//! Lays limits out in columns, each beside the object and the line that set it.

use std::fmt::{Display, Write};

use celln_authz::{Escaped, Limit, Place};
use celln_authz_manifests::Manifests;

use crate::output::{faint, strong};
use crate::units;

pub struct Table<'a> {
    manifests: &'a Manifests<'a>,
    rows: Vec<Row>,
}

enum Row {
    Line(String),
    /// A named value. Its `source` is the object that set it, and then that object's file and line.
    Sourced {
        name: &'static str,
        value: String,
        source: Option<(String, String)>,
    },
}

impl<'a> Table<'a> {
    pub fn new(manifests: &'a Manifests<'a>) -> Self {
        Self { manifests, rows: Vec::new() }
    }

    pub fn fact(&mut self, name: &str, value: impl Display) {
        self.line(format!("{name:<9}  {value}"));
    }

    pub fn heading(&mut self, name: &str, detail: impl Display) {
        self.line(format!("{} {detail}", strong(name)).trim_end().into());
    }

    pub fn line(&mut self, line: String) {
        self.rows.push(Row::Line(line));
    }

    pub fn tool(
        &mut self,
        name: &str,
        revision: &str,
        has_side_effects: bool,
        artifact_operation: Option<&str>,
    ) {
        let effects = if has_side_effects { "external side effects" } else { "no side effects" };
        let broker = artifact_operation
            .map(|operation| format!(", may {operation} artifacts"))
            .unwrap_or_default();
        self.heading(
            "tool",
            format_args!("{}@{}: {effects}{broker}", Escaped(name), Escaped(revision)),
        );
    }

    pub fn limit(&mut self, limit: Limit, value: i64, at: Option<&Place>) {
        let (name, value) = units::show(limit, value);
        self.sourced(name, value, at);
    }

    /// Adds one host on each line, beside the lists that narrowed the hosts. The last list is shown first.
    pub fn hosts(&mut self, hosts: &[String], mut lists: Vec<&Place>) {
        for line in 0..hosts.len().max(lists.len().saturating_sub(1)) {
            let at = if line == 0 || lists.len() > 1 { lists.pop() } else { None };
            self.sourced(
                if line == 0 { "hosts" } else { "" },
                hosts.get(line).cloned().unwrap_or_default(),
                at,
            );
        }
    }

    /// Adds a value beside the place that set it. `value` must already be escaped.
    pub fn sourced(&mut self, name: &'static str, value: String, at: Option<&Place>) {
        let source = at.and_then(|at| {
            let (file, line) = self.manifests.line(at)?;
            Some((
                format!("{} {}", at.object.kind.noun(), Escaped(&at.object.name)),
                format!("{}:{line}", Escaped(file)),
            ))
        });
        self.rows.push(Row::Sourced { name, value, source });
    }

    /// Returns the table as text, with no line break at its end.
    pub fn render(&self) -> String {
        let mut value_width = 0;
        let mut object_width = 0;
        for row in &self.rows {
            if let Row::Sourced { value, source, .. } = row {
                value_width = value_width.max(value.chars().count());
                object_width = object_width
                    .max(source.as_ref().map_or(0, |(object, _)| object.chars().count()));
            }
        }
        let mut text = String::new();
        for row in &self.rows {
            let _ = match row {
                Row::Line(line) => writeln!(text, "  {line}"),
                Row::Sourced { name, value, source: None } => {
                    writeln!(text, "    {name:<13}  {value}")
                }
                Row::Sourced { name, value, source: Some((object, line)) } => {
                    writeln!(
                        text,
                        "    {name:<13}  {value:<value_width$}  {object:<object_width$}  {}",
                        faint(line)
                    )
                }
            };
        }
        text.pop();
        text
    }
}
