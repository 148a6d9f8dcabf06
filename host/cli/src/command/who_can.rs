//! `who-can` lists the namespaces that can use a tool, a model, an origin or a host.

use std::collections::BTreeMap;

use anyhow::Result;
use celln_authz::{Component, Escaped, Label};
use celln_authz_authoring::Folder;
use celln_authz_authoring::questions::{Access, Capability, who_can};
use serde::Serialize;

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
    #[arg(long, value_name = "NAME")]
    model: Option<String>,
    /// A model provider's origin, such as https://llm.example.com
    #[arg(long, value_name = "URL")]
    origin: Option<String>,
    /// A host that a tool can reach, such as docs.example.com
    #[arg(long, value_name = "HOST")]
    host: Option<String>,
}

impl Question {
    fn capability(self) -> Result<Capability> {
        match self {
            Self { tool: Some(name), .. } => Ok(Capability::Tool(name)),
            Self { model: Some(name), .. } => Capability::model(&name),
            Self { origin: Some(url), .. } => Capability::origin(&url),
            Self { host, .. } => Capability::host(&host.unwrap_or_default()),
        }
    }
}

#[derive(Serialize)]
struct Line<'a> {
    #[serde(skip_serializing_if = "Option::is_none")]
    namespace: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    labels: Option<BTreeMap<&'a str, &'a str>>,
    policies: &'a [String],
    through: Vec<Grant<'a>>,
}

/// The line of a policy that allows what was asked about.
#[derive(Serialize)]
struct Grant<'a> {
    policy: &'a str,
    file: &'a str,
    line: usize,
}

impl Arguments {
    pub fn run(self, component: &Component, output: &mut Output) -> Result<Status> {
        let capability = self.question.capability()?;
        let (sources, options) = self.input.read(&self.default)?;
        let manifests = manifests::load(&sources, &options, component)?;
        let found = who_can(&Folder::new(component, &manifests), &capability)?;
        if found.is_empty() {
            note("no namespace can, whatever its labels");
        }
        for Access { namespace, labels, policies, entries } in &found {
            let through = entries.iter().filter_map(|entry| {
                let (file, line) = manifests.line(entry)?;
                Some(Grant { policy: &entry.object.name, file, line })
            });
            let by_key = || labels.iter().map(|label| (&*label.key, &*label.value)).collect();
            let line = Line {
                namespace: namespace.as_deref(),
                labels: namespace.is_none().then(by_key),
                policies,
                through: through.collect(),
            };
            output.result(&line, || {
                let title = match namespace {
                    Some(name) => format!("namespace {name}"),
                    None => a_namespace_with(labels),
                };
                let grants = line.through.iter().map(|Grant { policy, file, line }| {
                    format!(
                        "\n  policy {}  {}",
                        Escaped(policy),
                        faint(format_args!("{}:{line}", Escaped(file)))
                    )
                });
                strong(Escaped(&title)) + &String::from_iter(grants)
            })?;
        }
        Ok(Status::Allowed)
    }
}

/// Describes a class of namespaces. The text is not escaped.
pub fn a_namespace_with(labels: &[Label]) -> String {
    let pairs = Vec::from_iter(labels.iter().map(|Label { key, value }| format!("{key}={value}")));
    if pairs.is_empty() {
        "a namespace with no labels".into()
    } else {
        format!("a namespace with the labels {}", pairs.join(", "))
    }
}
