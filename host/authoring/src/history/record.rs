//! Reads what `ledger export` prints, one run at a time.

use std::borrow::Cow;
use std::io::{BufRead, Read};

use anyhow::{Context, Result, anyhow, ensure};
use celln_authz::{AllowedRoute, CeilingKind, MAX_DOCUMENT_BYTES, Reference, RunClass};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::value::RawValue;

/// A line has room for the largest decision, and for the white space that another program may add.
const MAX_LINE_BYTES: usize = 4 * MAX_DOCUMENT_BYTES;

/// A stream of recorded runs.
pub struct History<'a> {
    /// The file's name, for messages.
    pub name: String,
    /// The output of `ledger export`, which has one run on each line.
    pub input: Box<dyn BufRead + 'a>,
}

#[derive(Deserialize)]
struct Line<'a> {
    #[serde(borrow)]
    decision: Record<'a>,
}

/// The parts of a start's decision that depend on the policies.
#[derive(Deserialize)]
pub(super) struct Record<'a> {
    #[serde(borrow)]
    pub run: Run<'a>,
    lifecycle: Lifecycle,
    #[serde(borrow)]
    pub runtime: Runtime<'a>,
    #[serde(borrow)]
    pub policy: Policy<'a>,
    /// Many runs have the same tools, so their text is parsed only when it is new.
    #[serde(borrow)]
    pub tools: &'a RawValue,
    #[serde(borrow)]
    route: Route<'a>,
    pub budget: Budget,
    pub windows: Windows,
}

#[derive(Deserialize)]
pub(super) struct Run<'a> {
    #[serde(borrow)]
    pub namespace: Cow<'a, str>,
    #[serde(borrow)]
    pub name: Cow<'a, str>,
    #[serde(borrow)]
    pub uid: Cow<'a, str>,
}

#[derive(Deserialize, PartialEq)]
#[serde(rename_all = "kebab-case")]
enum Lifecycle {
    OneShot,
    EnduringInitial,
}

#[derive(Deserialize)]
pub(super) struct Runtime<'a> {
    /// The profile's revision. A decision does not record the profile's name.
    #[serde(borrow)]
    pub revision: Cow<'a, str>,
}

#[derive(Deserialize)]
pub(super) struct Policy<'a> {
    /// The names of the policies that selected the run, joined by `+`.
    #[serde(borrow)]
    pub profile: Cow<'a, str>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Route<'a> {
    #[serde(borrow)]
    provider: Cow<'a, str>,
    #[serde(borrow)]
    protocol: Cow<'a, str>,
    #[serde(borrow)]
    model: Cow<'a, str>,
    #[serde(borrow)]
    endpoint_origin: Cow<'a, str>,
    #[serde(borrow)]
    auth: Cow<'a, str>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Budget {
    pub run_cap: Cap,
    pub max_turns: i64,
    pub parent_deadline_unix: i64,
    pub turn_deadline_unix: i64,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Cap {
    pub requests: i64,
    pub output_tokens: i64,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Windows {
    pub issued_at: i64,
}

#[derive(Deserialize)]
struct Tool {
    name: String,
    revision: String,
}

impl History<'_> {
    /// Visits each run in order, and returns how many there are. A history with none is an error, because
    /// every answer about it would look like good news.
    pub(super) fn read(mut self, mut visit: impl FnMut(&Record<'_>) -> Result<()>) -> Result<u64> {
        let mut line = String::new();
        let mut runs = 0;
        for number in 1_u64.. {
            let place = || format!("line {number} of `{}`", self.name);
            line.clear();
            let mut limited = self.input.by_ref().take(MAX_LINE_BYTES as u64 + 1);
            if limited.read_line(&mut line).with_context(|| format!("cannot read {}", place()))?
                == 0
            {
                break;
            }
            ensure!(
                line.len() <= MAX_LINE_BYTES,
                "{} is over the limit of {MAX_LINE_BYTES} bytes",
                place()
            );
            let text = line.trim_start_matches('\u{feff}').trim();
            if text.is_empty() {
                continue;
            }
            // The parser's own message may quote the line, which could be from a file of credentials.
            let Line { decision } = serde_json::from_str(text).map_err(|error| {
                anyhow!(
                    "{} is not a line of `ledger export`: expected {{\"decision\": …}} with the decision of a start (column {})",
                    place(),
                    error.column()
                )
            })?;
            visit(&decision).with_context(place)?;
            runs += 1;
        }
        ensure!(runs > 0, "`{}` holds no run; `ledger export` prints them", self.name);
        Ok(runs)
    }
}

impl Record<'_> {
    pub fn class(&self) -> RunClass {
        match self.lifecycle {
            Lifecycle::EnduringInitial => RunClass::Enduring,
            Lifecycle::OneShot if self.route.model.is_empty() => RunClass::DirectOneShot,
            Lifecycle::OneShot => RunClass::HarnessOneShot,
        }
    }

    /// Returns how much the run was granted under one ceiling. A deadline is given as a length.
    pub fn granted(&self, kind: CeilingKind) -> i64 {
        let since_start = |deadline: i64| deadline.saturating_sub(self.windows.issued_at).max(0);
        match kind {
            CeilingKind::Requests => self.budget.run_cap.requests,
            CeilingKind::OutputTokens => self.budget.run_cap.output_tokens,
            CeilingKind::Turns => self.budget.max_turns,
            CeilingKind::LeaseSeconds => since_start(self.budget.parent_deadline_unix),
            CeilingKind::TurnSeconds => since_start(self.budget.turn_deadline_unix),
        }
    }

    pub fn route(&self) -> Option<AllowedRoute> {
        let Route { provider, protocol, model, endpoint_origin, auth } = &self.route;
        (self.class() != RunClass::DirectOneShot).then(|| AllowedRoute {
            provider: provider.to_string(),
            protocol: protocol.to_string(),
            auth: auth.to_string(),
            model: model.to_string(),
            origin: endpoint_origin.to_string(),
        })
    }

    pub fn tool_references(&self) -> Result<Vec<Reference>> {
        let tools: Vec<Tool> = self.parse_tools()?;
        Ok(tools.into_iter().map(|Tool { name, revision }| Reference { name, revision }).collect())
    }

    pub fn parse_tools<T: DeserializeOwned>(&self) -> Result<T> {
        serde_json::from_str(self.tools.get()).ok().context("its `tools` is not a list of tools")
    }
}
