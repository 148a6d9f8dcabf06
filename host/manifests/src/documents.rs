//! Picks the objects of the kinds that this project reads out of a file's documents.

use celln_authz::{Escaped, Kind};

use crate::kinds::{Match, classify, is_our_group, is_quota_kind};
use crate::node::{MapEntry, Node, Value};
use crate::source::{Role, Source, Span};
use crate::{InputError, mentions};

/// The objects of our kinds in one file.
pub struct FileObjects<'s> {
    pub source: &'s Source,
    pub objects: Vec<(Kind, Node<'s>)>,
    /// The PolicyTest documents, which only the `test` command reads.
    pub tests: Vec<Node<'s>>,
    /// The ModelQuota and ModelPrices documents, and misspelt ones, which the component will report.
    pub quotas: Vec<Node<'s>>,
    /// The first document of a kind that nothing here reads.
    pub unrelated: Option<Span>,
    /// Whether the file is empty, or has content but no Kubernetes object, as a chart's values do.
    pub is_foreign: bool,
    /// The spans of the text that belong to Secrets, in order and with no overlaps.
    pub secrets: Vec<Span>,
}

impl<'s> FileObjects<'s> {
    pub fn from_documents(
        source: &'s Source,
        mut documents: Vec<Node<'s>>,
    ) -> Result<Self, InputError> {
        documents.retain(|document| !is_empty(document));
        // An empty file is reported as passed over, because a failed export leaves one and may have lost a policy.
        let is_foreign =
            source.text.is_empty() || (!documents.is_empty() && documents.iter().all(is_foreign));
        let mut picked = Self {
            source,
            objects: Vec::new(),
            tests: Vec::new(),
            quotas: Vec::new(),
            unrelated: None,
            is_foreign,
            secrets: Vec::new(),
        };
        if !is_foreign {
            documents.into_iter().try_for_each(|document| picked.add(document))?;
        }
        picked.secrets.sort_by_key(|span| span.start);
        picked.secrets.dedup_by(|later, earlier| {
            let overlaps = later.start < earlier.end;
            earlier.end = if overlaps { earlier.end.max(later.end) } else { earlier.end };
            overlaps
        });
        Ok(picked)
    }

    /// Returns the position of a span. It has no excerpt if that would show part of a Secret.
    pub fn position(&self, span: &Span) -> crate::Position {
        let overlaps = |shown: &Span| {
            let passed = self.secrets.partition_point(|secret| secret.end <= shown.start);
            self.secrets.get(passed).is_some_and(|next| next.start < shown.end)
        };
        self.source.position(span, |shown| !overlaps(shown))
    }

    fn add(&mut self, document: Node<'s>) -> Result<(), InputError> {
        let text = |key| document.get(key).and_then(Node::text);
        if is_quota_kind(text("apiVersion").unwrap_or_default(), text("kind").unwrap_or_default()) {
            self.quotas.push(document);
            return Ok(());
        }
        if is_test(&document) {
            self.tests.push(document);
            return Ok(());
        }
        let Some(kind) = text("kind").filter(|kind| !kind.is_empty()) else {
            let help = "give it `apiVersion` and `kind`, look for a stray `---` above it, or put a bare list under the `items` of a `List`";
            return Err(self.input_error(
                "this document is no Kubernetes object: it has no `kind`",
                help,
                &document,
                "",
            ));
        };
        let api_version = text("apiVersion").unwrap_or_default();
        if let Some(item_kind) = list_of(api_version, kind, &document) {
            return self.add_items(&document, api_version, item_kind);
        }
        // Only a policy has these keys, so a document with them is a policy whatever its `kind` says.
        let has_in_spec = |key| document.get("spec").is_some_and(|spec| spec.get(key).is_some());
        let reads_as_policy = has_in_spec("namespaceSelector")
            && (has_in_spec("ceilings") || has_in_spec("runtimeProfiles"));
        let class = match classify(api_version, kind) {
            Match::Unrelated if reads_as_policy => Match::Nearly(Kind::CellnExecutionPolicy),
            class => class,
        };
        match class {
            Match::Ours(kind) => {
                if kind == Kind::Secret {
                    self.hide(&document);
                }
                self.objects.push((kind, document));
                Ok(())
            }
            Match::Nearly(ours) => {
                let path = if ours.name() == kind { "/apiVersion" } else { "/kind" };
                let version = if api_version.is_empty() {
                    "no `apiVersion`".into()
                } else {
                    format!("`apiVersion: {}`", Escaped(api_version))
                };
                let message =
                    format!("the cluster has no `kind: {}` with {version}", Escaped(kind));
                let help = format!("write `apiVersion: {}` and `kind: {ours}`", ours.api_version());
                Err(self.input_error(&message, &help, &document, path))
            }
            // Any other document in our own group that has a spec is taken for a misspelt quota or price list.
            Match::Unrelated if api_version.to_lowercase().starts_with("celln-authz") => {
                self.quotas.push(document);
                Ok(())
            }
            Match::Unrelated if self.patches_ours(api_version, &document) => Err(self.input_error(
                &format!(
                    "this {} patches our kinds or a Namespace when it deploys them",
                    Escaped(kind)
                ),
                "move those patches into a `kustomization.yaml`, where they can be rendered",
                &document,
                "/kind",
            )),
            Match::Unrelated => {
                self.unrelated.get_or_insert(document.locate("/kind", &self.source.text));
                Ok(())
            }
        }
    }

    /// Returns whether a Flux or Argo CD object holds patches for our kinds. Such an object does not count in the
    /// input or output of Kustomize, where it describes another folder.
    fn patches_ours(&self, api_version: &str, document: &Node<'_>) -> bool {
        let path = match api_version.split('/').next() {
            Some("kustomize.toolkit.fluxcd.io") => "/spec/patches",
            Some("argoproj.io") => "/spec/source/kustomize/patches",
            _ => return false,
        };
        matches!(self.source.role, Role::Manifest | Role::Found)
            && document
                .at(path)
                .is_some_and(|patches| mentions::objects(&patches.to_value().to_string()))
    }

    fn add_items(
        &mut self,
        list: &Node<'s>,
        api_version: &str,
        item_kind: &str,
    ) -> Result<(), InputError> {
        let next_page = list.get("metadata").and_then(|metadata| metadata.get("continue")?.text());
        if next_page.is_some_and(|token| !token.is_empty()) {
            return Err(self.input_error(
                "this list is one page of several",
                "save the whole list, with `kubectl get`",
                list,
                "/metadata",
            ));
        }
        let is_known = |key: &str| ["apiVersion", "kind", "metadata", "items"].contains(&key);
        let items = match list.entry("items").map(|items| &items.node.value) {
            _ if !list.entries().iter().all(|entry| is_known(&entry.key)) => None,
            Some(Value::List(items)) => Some(&items[..]),
            Some(Value::Null) => Some(&[][..]),
            _ => None,
        };
        let Some(items) = items else {
            let message = "a list has its objects under `items`, and no other key";
            let help = "correct the spelling or indentation of `items`";
            return Err(self.input_error(message, help, list, "/kind"));
        };
        for mut item in items.iter().cloned() {
            // The API server leaves the kind out of the items of a typed list.
            if item.is_map() && item.get("kind").is_none() && item.get("apiVersion").is_none() {
                item.set("kind", Value::Text(item_kind.to_owned().into()));
                item.set("apiVersion", Value::Text(api_version.to_owned().into()));
            }
            self.add(item)?;
        }
        Ok(())
    }

    /// Records the text of a Secret, so that no excerpt shows it. A merge or an alias can put a Secret's values
    /// outside its own span, so those are recorded too.
    fn hide(&mut self, secret: &Node<'s>) {
        self.secrets.push(secret.span.clone());
        let outside =
            |node: &&Node<'s>| !node.span.is_empty() && !secret.span.contains(&node.span.start);
        let data = ["data", "stringData"].into_iter().filter_map(|key| secret.get(key));
        let annotations = secret.get("metadata").and_then(|metadata| metadata.get("annotations"));
        let values = data.chain(annotations).flat_map(Node::entries).map(|entry| &entry.node);
        self.secrets.extend(values.filter(outside).map(|node| node.span.clone()));
    }

    fn input_error(
        &self,
        message: &str,
        help: &str,
        document: &Node<'_>,
        path: &str,
    ) -> InputError {
        InputError::new(message, help)
            .at(self.source.cautious_position(&document.locate(path, &self.source.text)), "")
    }
}

/// Returns whether a document is meant to be a PolicyTest. That includes one whose `apiVersion` or `kind` is wrong,
/// so that `test` reports it and does not pass over it. A document with a `spec` is excluded, because it may be a
/// policy under the wrong header and must be judged as one.
fn is_test(document: &Node<'_>) -> bool {
    let text = |key| document.get(key).and_then(Node::text).unwrap_or_default().to_lowercase();
    let has_expectation = || {
        document
            .get("cases")
            .is_some_and(|cases| cases.items().iter().any(|case| case.get("expect").is_some()))
    };
    document.get("spec").is_none()
        && (text("apiVersion").starts_with("celln-authz")
            || text("kind").starts_with("policytest")
            || has_expectation())
}

fn is_empty(document: &Node<'_>) -> bool {
    matches!(document.value, Value::Null | Value::Map(_)) && document.entries().is_empty()
}

/// Returns the kind of a list's items, or `None` if the document is not a list. The kind is empty unless the list's
/// own kind names it, as `NamespaceList` does.
fn list_of<'k>(api_version: &str, kind: &'k str, document: &Node<'_>) -> Option<&'k str> {
    let item_kind = kind.strip_suffix("List").or(kind.strip_suffix("list"));
    let is_ours =
        |kind: &str| kind.is_empty() || !matches!(classify(api_version, kind), Match::Unrelated);
    // kubectl takes any object with `items` for a list.
    let holds_objects = || {
        document
            .get("items")
            .is_some_and(|items| items.items().iter().any(|item| item.get("kind").is_some()))
    };
    item_kind.filter(|kind| is_ours(kind)).or_else(|| holds_objects().then_some(""))
}

/// Returns whether a document is a map, or a list of maps, with no sign of being a Kubernetes object.
fn is_foreign(document: &Node<'_>) -> bool {
    let suggests_an_object = |MapEntry { key, node, .. }: &MapEntry<'_>| {
        let has_identity =
            || ["name", "generateName", "labels"].iter().any(|key| node.get(key).is_some());
        ["kind", "spec", "items"].iter().any(|known| key.eq_ignore_ascii_case(known))
            || (key.eq_ignore_ascii_case("metadata")
                && (has_identity() || document.get("apiVersion").is_some()))
    };
    match &document.value {
        Value::List(items) => items.iter().all(is_foreign),
        Value::Map(entries) => {
            !entries.iter().any(suggests_an_object)
                && !is_test(document)
                && !document.get("apiVersion").and_then(Node::text).is_some_and(is_our_group)
        }
        _ => false,
    }
}
