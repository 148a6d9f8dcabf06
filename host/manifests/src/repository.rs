//! Reads folders as people keep them, with kustomizations, charts and other tools' files.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use crate::files::{FolderFiles, under};
use crate::ignored::{IgnoreRules, Ignored};
use crate::kustomization::{self, is_kustomization};
use crate::source::Role;
use crate::walk::{is_manifest, shown, shown_command};
use crate::{InputError, Sources, kustomize, mentions};

/// The settings for reading a folder that may hold more than plain manifests.
#[derive(Default)]
pub struct Repository {
    /// The files to leave out, as `.gitignore` patterns that are relative to each folder that is read.
    pub exclude: Vec<String>,
    /// Whether Kustomize may fetch resources.
    pub allows_remote: bool,
}

impl Repository {
    /// Reads like [`Sources::read`], but renders a folder that has a kustomization, honours `.celln-authzignore`, and
    /// passes over what cannot hold our kinds. Returns the sources and what was ignored.
    ///
    /// # Errors
    /// Fails if a file cannot be read or decoded, the files are over the size limit, or an ignore pattern is bad.
    /// Also fails if Kustomize cannot render a folder or would need a remote resource that is not allowed, or if a
    /// Helm chart or a nested kustomization could change our objects.
    pub fn read(&self, paths: &[impl AsRef<Path>]) -> Result<(Sources, Ignored), InputError> {
        let mut ignored = Ignored::default();
        let mut find = |sources: &mut Sources, folder: &Path| {
            let mut rules = IgnoreRules::new(folder, &self.exclude)?;
            sources.find(folder, |entry, is_folder| {
                let is_ignored = rules.ignore(entry, is_folder)?;
                ignored.0.extend(is_ignored.then(|| (folder.into(), entry.into())));
                Ok(is_ignored)
            })
        };
        let mut sources = Sources::read_each(paths, |sources, folder| {
            let found = find(sources, folder)?;
            if found.iter().any(|(path, _)| is_kustomization(path) && path.parent() == Some(folder))
            {
                return kustomize::add_rendered(
                    sources,
                    folder,
                    found,
                    self.allows_remote,
                    &mut find,
                );
            }
            kustomization::refuse_any(&found, mentions::objects)?;
            let templates = harmless_templates(&found)?;
            let manifests = found
                .into_iter()
                .filter(|(path, _)| is_manifest(path) && !templates.contains(path));
            sources.files.extend(manifests.map(|(_, source)| source));
            Ok(())
        })?;
        let plain = sources.files.iter_mut().filter(|source| source.role == Role::Manifest);
        plain.for_each(|source| source.role = Role::Found);
        Ok((sources, ignored))
    }
}

/// Returns the paths of the templates of every Helm chart. Fails if a chart could produce our kinds.
fn harmless_templates(found: &FolderFiles) -> Result<HashSet<PathBuf>, InputError> {
    let mut harmless = HashSet::new();
    for (file, _) in found.iter().filter(|(file, _)| file.ends_with("Chart.yaml")) {
        let chart = file.parent().unwrap_or(file);
        let templates = under(found, &chart.join("templates"));
        // A template can print whole objects that are among the values, or any file of its chart.
        let reads_files = templates.iter().any(|(_, source)| source.text.contains(".Files"));
        let is_values = |path: &Path| {
            path.file_name().is_some_and(|name| name.to_string_lossy().contains("values"))
        };
        let values = under(found, chart).iter().filter(|(path, _)| reads_files || is_values(path));
        let could_count = |text: &str| mentions::objects(text) || text.contains("celln-authz/v1");
        if let Some((path, _)) =
            templates.iter().chain(values).find(|(_, source)| could_count(&source.text))
        {
            return Err(InputError::new(
                format!(
                    "the Helm chart {} could produce our kinds or a Namespace, through {}",
                    shown(chart),
                    shown(path)
                ),
                format!(
                    "use the output of {}, and leave the chart out with `--exclude`",
                    shown_command("helm template", chart)
                ),
            ));
        }
        harmless.extend(templates.iter().map(|(path, _)| path.clone()));
    }
    Ok(harmless)
}
