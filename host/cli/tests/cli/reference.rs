//! Writes the manual's two generated pages from the schemas that the command prints, and checks the manual's links.
#![cfg(feature = "services")]

use std::fmt::Write;
use std::fs;

use celln_authz_testing::{items, text};
use pulldown_cmark::{Event, Parser, Tag, TagEnd};
use serde_json::{Map, Value};

use crate::*;

const FIELDS_INTRODUCTION: &str = "# Fields

This page lists every field that celln-authz reads, for each kind of object. [How policies work](policies.md) shows how the kinds refer
to each other, and the [glossary](glossary.md) defines the words.

`[]` marks the items of a list. A field that is left out counts as empty, 0 or false, unless its row gives a default. Sympozium's kinds
have further fields, which are ignored. In a policy, an unknown field is an error.
";

const SETTINGS_INTRODUCTION: &str = "# Settings

`celln-authz serve SERVICE --config FILE` reads its settings from a JSON or YAML file. `celln-authz init --services DIR` writes a working
example, and `celln-authz schema SERVICE` prints a JSON Schema for your editor. The services run on Unix.

An unknown key is an error. A relative path starts from the folder of the configuration file. A file that holds a token, a key or a
database URL must be readable only by its owner, or belong to root and be readable by the service's group, as Kubernetes mounts a Secret.
";

fn schema(name: &str) -> Value {
    serde_json::from_str(&Workdir::new().run(&format!("schema {name}")).exits(0).stdout).unwrap()
}

fn properties(schema: &Value) -> Map<String, Value> {
    schema["properties"].as_object().cloned().unwrap_or_default()
}

fn description(name: &str, schema: &Value) -> String {
    let text =
        schema["description"].as_str().unwrap_or_else(|| panic!("`{name}` has no description"));
    text.replace('\n', " ").replace('|', "\\|")
}

fn value_of(schema: &Value) -> String {
    let words = schema.get("enum").or(schema.get("examples")).and_then(Value::as_array);
    if let Some(words) = words {
        return Vec::from_iter(
            words.iter().filter_map(Value::as_str).map(|word| format!("`{word}`")),
        )
        .join(", ");
    }
    match schema["type"].as_str().or(schema["type"][0].as_str()) {
        Some("array") => format!("list: {}", value_of(&schema["items"])),
        Some("object") => "map".into(),
        Some("string") => "text".into(),
        Some("integer") => "number".into(),
        Some("boolean") => "true or false".into(),
        _ => "any".into(),
    }
}

fn write_fields(page: &mut String, prefix: &str, schema: &Value) {
    for (name, field) in properties(schema) {
        if ["apiVersion", "kind", "metadata"].contains(&name.as_str()) && prefix.is_empty() {
            continue;
        }
        let path = format!("{prefix}{name}");
        if path != "spec" {
            writeln!(page, "| `{path}` | {} | {} |", value_of(&field), description(&path, &field))
                .unwrap();
        }
        write_fields(page, &format!("{path}."), &field);
        write_fields(page, &format!("{path}[]."), &field["items"]);
    }
}

/// Compares a page with what it should be, or rewrites it under `INSTA_UPDATE=always`, as snapshots are.
fn assert_current(name: &str, page: &str) {
    let page = format!(
        "{page}\n<!-- A test writes this page from the schemas. CONTRIBUTING.md says how to update it. -->\n"
    );
    if std::env::var("INSTA_UPDATE").is_ok_and(|mode| mode == "always") {
        fs::write(repository(name), &page).unwrap();
    }
    assert!(fs::read_to_string(repository(name)).unwrap() == page, "{name} is out of date");
}

#[test]
fn the_field_reference_describes_every_field_of_every_kind() {
    const HEADER: &str = "\n| Field | Value | Meaning |\n|---|---|---|\n";
    let mut page = format!("{FIELDS_INTRODUCTION}\n## Metadata of Sympozium's kinds\n{HEADER}");
    write_fields(&mut page, "metadata.", &schema("Agent")["properties"]["metadata"]);
    for kind in items(&schema("all")["properties"]["kind"]["examples"]).map(text) {
        let schema = schema(kind);
        let version = &schema["properties"]["apiVersion"];
        let version = text(version.get("const").unwrap_or(&version["enum"][0]));
        writeln!(
            page,
            "\n## {kind}\n\n{} Its `apiVersion` is `{version}`.",
            description(kind, &schema)
        )
        .unwrap();
        let mut rows = String::new();
        write_fields(&mut rows, "", &schema);
        if !rows.is_empty() {
            write!(page, "{HEADER}{rows}").unwrap();
        }
    }
    assert_current("docs/fields.md", &page);
}

#[test]
fn the_settings_reference_describes_every_setting() {
    let write_table = |page: &mut String, schema: &Value, is_listed: &dyn Fn(&str) -> bool| {
        page.push_str("\n| Key | Default | Meaning |\n|---|---|---|\n");
        for (key, setting) in properties(schema).into_iter().filter(|(key, _)| is_listed(key)) {
            let default = match setting.get("default") {
                _ if items(&schema["required"]).any(|required| *required == key) => {
                    "Required".into()
                }
                Some(Value::String(word)) => format!("`{word}`"),
                Some(value @ (Value::Number(_) | Value::Bool(_))) => format!("`{value}`"),
                _ => String::new(),
            };
            writeln!(page, "| `{key}` | {default} | {} |", description(&key, &setting)).unwrap();
        }
    };
    let services = ["resolver", "admission", "gateway"].map(schema);
    let is_shared = |key: &str| {
        services.iter().all(|service| service["properties"][key] == services[0]["properties"][key])
    };

    let mut page =
        format!("{SETTINGS_INTRODUCTION}\n## Shared by the resolver, admission and the gateway\n");
    write_table(&mut page, &services[0], &is_shared);
    for (title, service) in ["Resolver", "Admission", "Gateway"].into_iter().zip(&services) {
        writeln!(page, "\n## {title}").unwrap();
        write_table(&mut page, service, &|key| !is_shared(key));
    }
    for (title, name) in
        [("Webhook", "webhook"), ("Example executor", "example-executor"), ("Run", "run")]
    {
        let schema = schema(name);
        writeln!(page, "\n## {title}\n\n{}", description(name, &schema)).unwrap();
        write_table(&mut page, &schema, &|_| true);
    }
    assert_current("docs/settings.md", &page);
}

/// Returns the anchors that GitHub makes from a page's headings.
fn anchors(page: &str) -> Vec<String> {
    let mut anchors = Vec::new();
    let mut text = String::new();
    for event in Parser::new(page) {
        match event {
            Event::Start(Tag::Heading { .. }) => text.clear(),
            Event::Text(part) | Event::Code(part) => text.push_str(&part),
            Event::End(TagEnd::Heading(_)) => {
                let words = text.to_lowercase().replace(' ', "-");
                anchors.push(
                    words.replace(|letter: char| !letter.is_alphanumeric() && letter != '-', ""),
                );
            }
            _ => {}
        }
    }
    anchors
}

#[test]
fn every_link_in_the_manual_leads_somewhere() {
    let pages = fs::read_dir(repository("docs")).unwrap().map(|entry| entry.unwrap().path());
    let pages = pages
        .filter(|path| path.is_file())
        .chain(["README.md", "CONTRIBUTING.md", "CHANGELOG.md"].map(repository));
    let mut broken = Vec::new();
    for page in pages {
        for event in Parser::new(&fs::read_to_string(&page).unwrap()) {
            let Event::Start(Tag::Link { dest_url: link, .. } | Tag::Image { dest_url: link, .. }) =
                event
            else {
                continue;
            };
            let (file, anchor) = link.split_once('#').unwrap_or((&link, ""));
            let target = if file.is_empty() { page.clone() } else { page.with_file_name(file) };
            let has_anchor = || {
                anchors(&fs::read_to_string(&target).unwrap()).iter().any(|known| known == anchor)
            };
            if !(link.starts_with("https://")
                || target.exists() && (anchor.is_empty() || has_anchor()))
            {
                broken.push(format!("{}: {link}", page.display()));
            }
        }
    }
    assert_eq!(broken, [""; 0]);
}
