//! What a kustomization reads. That is found without running Kustomize, which would fetch what is remote.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use serde_json::Value;

use crate::files::{Found, under};
use crate::walk::{shown, unreadable};
use crate::{InputError, Sources};

const FILE_NAMES: [&str; 3] = ["kustomization.yaml", "kustomization.yml", "Kustomization"];
/// In lower case, as Kustomize reads a key in any case.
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
    /// A kustomization that names something that is not on this machine. The name may hold a password.
    pub names_remote: Option<PathBuf>,
    generates_objects: bool,
}

impl Inputs {
    pub fn of(root: &Path) -> Result<Self, InputError> {
        let (mut inputs, mut pending, mut visited) =
            (Self::default(), vec![PathBuf::new()], HashSet::new());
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

/// For files that are read as they are. A kustomization among them could patch, add or drop an object.
pub fn refuse_any(found: &Found, matters: impl Fn(&str) -> bool) -> Result<(), InputError> {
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

/// The command that renders a folder, for a message.
pub fn command(folder: &Path) -> String {
    crate::walk::shown_command("kubectl kustomize", folder)
}
