//! The quotas and prices among some manifests, and the gateway's file that holds only those.

use std::collections::HashSet;
use std::path::Path;

use celln_authz::{Component, Escaped, Kind, Mistake, Quotas};

use crate::{InputError, Manifests, Options, OwnDocument, Position, Sources};

/// The quotas and prices among some manifests, together with the documents that they were written in.
pub struct QuotaDocuments<'m> {
    /// The parsed quotas, which may be invalid until [`Self::checked`] has passed them.
    pub quotas: Quotas,
    documents: Vec<OwnDocument<'m>>,
}

impl Manifests<'_> {
    /// Returns whether any file holds a ModelQuota or ModelPrices document.
    pub fn has_quotas(&self) -> bool {
        self.files.iter().any(|file| !file.quotas.is_empty())
    }

    /// Has the component read the ModelQuota and ModelPrices documents. Identical documents count once.
    ///
    /// # Errors
    /// Fails if the documents are over the component's limits, or the host cannot finish the call. An invalid field
    /// does not fail here: see [`QuotaDocuments::checked`].
    pub fn quota_documents(&self, component: &Component) -> Result<QuotaDocuments<'_>, InputError> {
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
            InputError::new(error.to_string(), "use fewer or smaller quota documents")
        })?;
        Ok(QuotaDocuments { quotas, documents })
    }
}

impl QuotaDocuments<'_> {
    /// Returns the number of distinct documents.
    pub fn count(&self) -> usize {
        self.documents.len()
    }

    /// Returns the position of a field in a document.
    ///
    /// # Panics
    ///
    /// Panics unless `document` is a number that the book of these quotas gave.
    #[expect(
        clippy::indexing_slicing,
        reason = "The component numbers the same documents that this list holds."
    )]
    pub fn position(&self, document: u32, path: &str) -> Position {
        self.documents[document as usize].position(path)
    }

    /// Returns an error for each invalid field, which points into the field's file.
    pub fn input_errors(&self) -> impl Iterator<Item = InputError> {
        self.quotas.book().faults.iter().map(|mistake: &Mistake| {
            let position = mistake.index.unwrap_or(0);
            let text = |path| self.documents.get(position as usize)?.node.at(path)?.text().map(Escaped);
            let name = text("/kind").zip(text("/metadata/name")).map(|(kind, name)| format!("{kind} `{name}`"));
            let help = "`celln-authz schema ModelQuota` and `celln-authz schema ModelPrices` show what each may hold";
            InputError::new(mistake.message_about(name.as_deref().unwrap_or("this document")), help)
                .at(self.position(position, &mistake.path), "")
        })
    }

    /// Returns these documents if all of them are valid.
    ///
    /// # Errors
    /// Returns the first of [`Self::input_errors`], if there is one.
    pub fn checked(self) -> Result<Self, InputError> {
        let first = self.input_errors().next();
        first.map_or(Ok(self), Err)
    }
}

/// Reads the gateway's file of quotas and prices.
///
/// # Errors
/// Fails if the file is empty, does not parse, or has an invalid quota or price. Any other kind of document is an
/// error too, because it may be a misspelt quota, and passing over a quota would lift its limits.
pub fn read_quotas_file(
    name: &Path,
    content: &[u8],
    component: &Component,
) -> Result<Quotas, InputError> {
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
        return Err(InputError::new(
            "the file is empty",
            "to have no quotas, leave a comment in it",
        ));
    }
    if has_others {
        let input_error = InputError::new(
            "the file may hold only ModelQuota and ModelPrices documents",
            "give each `apiVersion: celln-authz/v1` and one of those kinds, and move anything else out",
        );
        let unrelated =
            manifests.files.iter().find_map(|file| Some(file.position(file.unrelated.as_ref()?)));
        return Err(unrelated
            .into_iter()
            .fold(input_error, |input_error, position| input_error.at(position, "")));
    }
    Ok(manifests.quota_documents(component)?.checked()?.quotas)
}
