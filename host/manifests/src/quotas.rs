//! The quotas and prices among some manifests, and the gateway's file that holds only those.

use std::collections::HashSet;
use std::path::Path;

use celln_authz::{Component, Escaped, Kind, Mistake, Quotas};

use crate::{Manifests, Options, OwnDocument, Position, Problem, Sources};

pub struct QuotaDocuments<'m> {
    /// Its book may have faults.
    pub quotas: Quotas,
    documents: Vec<OwnDocument<'m>>,
}

impl Manifests<'_> {
    pub fn has_quotas(&self) -> bool {
        self.files.iter().any(|file| !file.quotas.is_empty())
    }

    /// A document that stands twice, alike, counts once.
    pub fn quota_documents(&self, component: &Component) -> Result<QuotaDocuments<'_>, Problem> {
        let all = self
            .files
            .iter()
            .flat_map(|file| file.quotas.iter().map(move |node| OwnDocument { file, node }));
        let mut seen = HashSet::new();
        // Nulls are kept, so that `cost:` with no value is reported and not taken for no limit.
        let (texts, documents) = all
            .map(|document| (document.to_value().to_string().into_bytes(), document))
            .filter(|(json, _)| seen.insert(json.clone()))
            .unzip();
        let quotas = component.read_quotas(texts).map_err(|error| {
            Problem::new(error.to_string(), "use fewer or smaller quota documents")
        })?;
        Ok(QuotaDocuments { quotas, documents })
    }
}

impl QuotaDocuments<'_> {
    pub fn count(&self) -> usize {
        self.documents.len()
    }

    /// Where a field of the document at this position was written.
    pub fn position(&self, document: u32, path: &str) -> Position {
        self.documents[document as usize].position(path)
    }

    /// Each fault, placed in its file.
    pub fn problems(&self) -> impl Iterator<Item = Problem> {
        self.quotas.book.faults.iter().map(|fault: &Mistake| {
            let position = fault.index.unwrap_or(0);
            let text = |path| self.documents[position as usize].node.at(path)?.text().map(Escaped);
            let name = text("/kind").zip(text("/metadata/name")).map(|(kind, name)| format!("{kind} `{name}`"));
            let help = "`celln-authz schema ModelQuota` and `celln-authz schema ModelPrices` show what each may hold";
            Problem::new(fault.message_about(name.as_deref().unwrap_or("this document")), help)
                .at(self.position(position, &fault.path), "")
        })
    }

    /// Fails with the first fault, if there is one.
    pub fn checked(self) -> Result<Self, Problem> {
        let first = self.problems().next();
        first.map_or(Ok(self), Err)
    }
}

/// Anything else in the file is a problem, because passing over a quota would lift its limits.
pub fn read_quotas_file(
    name: &Path,
    content: &[u8],
    component: &Component,
) -> Result<Quotas, Problem> {
    let mut sources = Sources::default();
    sources.add(name, content)?;
    let manifests = Manifests::load(&sources, &Options::drafts("default"))?;
    let is_blank = sources.files.iter().all(|source| source.text.trim().is_empty());
    let has_others = manifests
        .files
        .iter()
        .any(|file| file.is_foreign || file.unrelated.is_some() || !file.tests.is_empty())
        || Kind::ALL.into_iter().any(|kind| manifests.keys(kind).next().is_some());
    if is_blank {
        return Err(Problem::new("the file is empty", "to have no quotas, leave a comment in it"));
    }
    if has_others {
        let problem = Problem::new(
            "the file may hold only ModelQuota and ModelPrices documents",
            "give each `apiVersion: celln-authz/v1` and one of those kinds, and move anything else out",
        );
        let unrelated =
            manifests.files.iter().find_map(|file| Some(file.position(file.unrelated.as_ref()?)));
        return Err(unrelated
            .into_iter()
            .fold(problem, |problem, position| problem.at(position, "")));
    }
    Ok(manifests.quota_documents(component)?.checked()?.quotas)
}
