//! Finds the files that a kustomization reads. Kustomize is not run for this, because it would fetch remote
//! resources.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use serde_json::Value;

use crate::files::{FolderFiles, under};
use crate::walk::{shown, unreadable};
use crate::{InputError, Sources};

const FILE_NAMES: [&str; 3] = ["kustomization.yaml", "kustomization.yml", "Kustomization"];
/// The keys that list files and folders of objects. All keys here are in lower case, because Kustomize reads a key in
/// any case.
const RESOURCE_KEYS: [&str; 3] = ["resources", "bases", "components"];
const GENERATOR_KEYS: [&str; 3] = ["generators", "helmcharts", "helmchartinflationgenerator"];
/// The other keys, at any depth, whose values name files.
const FILE_KEYS: [&str; 10] = [
    "configurations",
    "crds",
    "env",
    "envs",
    "files",
    "generators",
    "patchesstrategicmerge",
    "path",
    "transformers",
    "validators",
];

pub fn is_kustomization(path: &Path) -> bool {
    path.file_name().is_some_and(|name| FILE_NAMES.iter().any(|known| name == *known))
}

#[derive(Default)]
pub struct Inputs {
    /// The files of objects and the kustomizations, relative to the first one's folder.
    pub files: Vec<PathBuf>,
    /// The path of a kustomization that names a resource that is not on this machine. The resource's name is not
    /// kept, because it may hold a password.
    pub names_remote: Option<PathBuf>,
    generates_objects: bool,
}

impl Inputs {
    pub fn of(root: &Path) -> Result<Self, InputError> {
        let mut inputs = Self::default();
        let mut pending = vec![PathBuf::new()];
        let mut visited = HashSet::new();
        while let Some(folder) = pending.pop() {
            let mut names = FILE_NAMES.into_iter().map(|name| folder.join(name));
            let Some(file) = names.find(|file| root.join(file).is_file()) else { continue };
            let path = root.join(&file);
            if !visited.insert(path.canonicalize().map_err(|error| unreadable(&path, &error))?) {
                continue;
            }
            let mut sources = Sources::default();
            let source = sources.open(&path)?;
            sources.files.push(source);
            let document = sources.document()?;
            let items = |keys: [&'static str; 3]| {
                let members = document.as_object().into_iter().flatten();
                let lists = members.filter(move |(key, _)| keys.contains(&&*key.to_lowercase()));
                lists.filter_map(|(_, list)| list.as_array()).flatten()
            };
            let mut is_remote = names_url(&document, false);
            for entry in
                items(RESOURCE_KEYS).filter_map(Value::as_str).map(|name| folder.join(name))
            {
                match root.join(&entry) {
                    local if local.is_dir() => pending.push(entry),
                    local if local.is_file() => inputs.files.push(entry),
                    _ => is_remote = true,
                }
            }
            inputs.generates_objects |= items(GENERATOR_KEYS).next().is_some();
            inputs.names_remote = inputs.names_remote.or(is_remote.then_some(path));
            inputs.files.push(file);
        }
        Ok(inputs)
    }
}

fn names_url(value: &Value, is_file_name: bool) -> bool {
    match value {
        Value::String(name) => is_file_name && name.contains("://") && !name.contains('\n'),
        Value::Array(items) => items.iter().any(|item| names_url(item, is_file_name)),
        Value::Object(members) => members
            .iter()
            .any(|(key, value)| names_url(value, FILE_KEYS.contains(&&*key.to_lowercase()))),
        _ => false,
    }
}

/// Fails if a kustomization among these files could affect a file whose text `matters`. Call it before reading the
/// files as they are, because a kustomization could patch, add or drop an object.
pub fn refuse_any(found: &FolderFiles, matters: impl Fn(&str) -> bool) -> Result<(), InputError> {
    for (file, _) in found.iter().filter(|(file, _)| is_kustomization(file)) {
        let folder = file.parent().unwrap_or(file);
        let input_matters = |file: &PathBuf| {
            Sources::default().open(&folder.join(file)).map_or(true, |source| matters(&source.text))
        };
        if under(found, folder).iter().any(|(_, source)| matters(&source.text))
            || Inputs::of(folder).map_or(true, |inputs| {
                inputs.names_remote.is_some()
                    || inputs.generates_objects
                    || inputs.files.iter().any(input_matters)
            })
        {
            return Err(InputError::new(
                format!(
                    "{} could change the objects, so the files as they are may not be what is applied",
                    shown(file)
                ),
                format!("use the output of {}, or leave that folder out", command(folder)),
            ));
        }
    }
    Ok(())
}

/// Returns the command that renders a folder, to quote in a message.
pub fn command(folder: &Path) -> String {
    crate::walk::shown_command("kubectl kustomize", folder)
}
