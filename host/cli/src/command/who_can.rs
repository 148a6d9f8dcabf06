//! `who-can`: the namespaces that can use a tool, a model, an origin or a host.

use anyhow::{Context, Result, ensure};
use celln_authz::{Component, Escaped, Label};
use celln_authz_workbench::Folder;
use celln_authz_workbench::diff::access::{Access, Wanted, who_can};
use clap::builder::NonEmptyStringValueParser;
use serde_json::{Value, json};

use super::Status;
use crate::manifests;
use crate::output::{Output, faint, note, strong};

#[derive(clap::Args)]
pub struct Arguments {
    #[command(flatten)]
    input: manifests::Input,
    #[command(flatten)]
    question: Question,
    #[command(flatten)]
    default: manifests::Namespace,
}

#[derive(clap::Args)]
#[group(required = true, multiple = false)]
struct Question {
    /// A tool in the catalogue
    #[arg(long, value_name = "NAME")]
    tool: Option<String>,
    /// A model, from any provider
    #[arg(long, value_name = "NAME", value_parser = NonEmptyStringValueParser::new())]
    model: Option<String>,
    /// A model provider's origin, such as https://llm.example.com
    #[arg(long, value_name = "URL")]
    origin: Option<String>,
    /// A host that a tool can reach, such as docs.example.com
    #[arg(long, value_name = "HOST")]
    host: Option<String>,
}

impl Question {
    fn wanted(self) -> Result<Wanted> {
        if let Some(url) = self.origin.map(|url| url.to_lowercase()) {
            let parts =
                url.split_once("://").filter(|(scheme, _)| ["https", "http"].contains(scheme));
            let (scheme, rest) =
                parts.context("`--origin` must start with `https://` or `http://`")?;
            return Ok(Wanted::Origin(format!(
                "{scheme}://{}",
                rest.split(['/', '?', '#']).next().unwrap_or(rest)
            )));
        }
        if let Some(host) = self.host {
            ensure!(
                !host.is_empty() && !host.contains(['/', ':', '*', ' ']),
                "`--host` must be one host's name, with no scheme, port or path"
            );
            return Ok(Wanted::Host(host.to_lowercase()));
        }
        self.tool.map(Wanted::Tool).or(self.model.map(Wanted::Model)).context("nothing was asked")
    }
}

impl Arguments {
    pub fn run(self, component: &Component, output: &mut Output) -> Result<Status> {
        let wanted = self.question.wanted()?;
        let (sources, options) = self.input.read(&self.default)?;
        let manifests = manifests::load(&sources, &options, component)?;
        let found = who_can(&Folder::new(component, &manifests), &wanted)?;
        if found.is_empty() {
            note("no namespace can, whatever its labels");
        }
        for Access { namespace, labels, policies, entries } in &found {
            let lines = Vec::from_iter(
                entries
                    .iter()
                    .filter_map(|entry| Some((&entry.object.name, manifests.line(entry)?))),
            );
            let through = lines.iter().map(
                |(policy, (file, line))| json!({"policy": policy, "file": file, "line": line}),
            );
            let mut line = json!({"policies": policies, "through": Value::from_iter(through)});
            match namespace {
                Some(name) => line["namespace"] = json!(name),
                None => {
                    line["labels"] =
                        Value::from_iter(labels.iter().map(|label| (&label.key, &*label.value)))
                }
            }
            output.result(&line, || {
                let pairs = Vec::from_iter(
                    labels.iter().map(|Label { key, value }| format!("{key}={value}")),
                );
                let title = match namespace {
                    Some(name) => format!("namespace {name}"),
                    None if pairs.is_empty() => "a namespace with no labels".into(),
                    None => format!("a namespace with the labels {}", pairs.join(", ")),
                };
                lines.iter().fold(
                    strong(Escaped(&title)).to_string(),
                    |text, (policy, (file, line))| {
                        format!(
                            "{text}\n  policy {}  {}",
                            Escaped(policy),
                            faint(format_args!("{}:{line}", Escaped(file)))
                        )
                    },
                )
            })?;
        }
        Ok(Status::Allowed)
    }
}
