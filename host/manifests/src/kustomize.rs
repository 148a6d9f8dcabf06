//! Renders a folder with the user's own Kustomize.

use std::collections::BTreeMap;
use std::path::{Component, Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::{fs, io};

use serde_json::json;

use crate::files::FolderFiles;
use crate::kustomization::{Inputs, command, is_kustomization};
use crate::source::{Role, Source};
use crate::walk::{is_manifest, shown, unreadable};
use crate::{InputError, Sources, mentions};

/// A proxy that refuses every connection, because nothing can listen on port 0.
const CLOSED_PROXY: &str = "http://127.0.0.1:0";
/// The environment that keeps Kustomize off the network. It is needed because a plugin's configuration can name a URL
/// too, where [`Inputs`] does not look.
const OFFLINE: [(&str, &str); 5] = [
    ("GIT_ALLOW_PROTOCOL", "none"),
    ("HTTP_PROXY", CLOSED_PROXY),
    ("HTTPS_PROXY", CLOSED_PROXY),
    ("NO_PROXY", ""),
    ("no_proxy", ""),
];

/// Adds what the folder renders to, and the files that its objects and our own documents were written in.
pub fn add_rendered(
    sources: &mut Sources,
    folder: &Path,
    found: FolderFiles,
    allows_remote: bool,
    mut find: impl FnMut(&mut Sources, &Path) -> Result<FolderFiles, InputError>,
) -> Result<(), InputError> {
    let inputs = Inputs::of(folder)?;
    if let Some(file) = inputs.names_remote.filter(|_| !allows_remote) {
        return Err(InputError::new(
            format!("{} names a resource that is remote or missing", shown(&file)),
            format!(
                "correct its name, pass `--allow-remote` to fetch it, or use the output of {}",
                command(folder)
            ),
        ));
    }
    let root = folder.canonicalize().map_err(|error| unreadable(folder, &error))?;
    let rendered = render(sources, folder, &root, allows_remote)?;

    let mut originals = BTreeMap::new();
    let mut add_own_documents = |found: FolderFiles| {
        for (path, mut source) in found {
            if is_manifest(&path)
                && !is_kustomization(&path)
                && mentions::own_documents(&source.text)
            {
                source.name = normalize(&path).display().to_string();
                originals.insert(
                    normalize(&root.join(path.strip_prefix(folder).unwrap_or(&path))),
                    source,
                );
            }
        }
    };
    add_own_documents(found);
    // A base's quotas and tests hold for its overlays too.
    for base in
        inputs.files.iter().filter(|file| is_kustomization(file)).filter_map(|file| file.parent())
    {
        if !normalize(&root.join(base)).starts_with(&root) {
            add_own_documents(find(sources, &folder.join(base))?);
        }
    }
    for file in inputs.files {
        let absolute = normalize(&root.join(&file));
        if is_kustomization(&file) || originals.contains_key(&absolute) {
            continue;
        }
        let source = Sources::default().open(&folder.join(&file))?;
        if mentions::anything(&source.text) {
            originals.insert(
                absolute,
                sources.decode(&normalize(&folder.join(file)), source.text.as_bytes())?,
            );
        }
    }
    for (absolute, mut source) in originals {
        source.role = Role::Original(relative_to_root(&absolute));
        sources.files.push(source);
    }
    sources.files.push(rendered);
    Ok(())
}

/// Runs Kustomize on a folder. Kustomize says which file each object came from only if the outermost kustomization
/// asks for that, so the folder is wrapped in one that does.
fn render(
    sources: &mut Sources,
    folder: &Path,
    root: &Path,
    allows_remote: bool,
) -> Result<Source, InputError> {
    let failed = |cause: &dyn std::fmt::Display| {
        InputError::new(
            format!("cannot render the kustomization in {}: {cause}", shown(folder)),
            format!("run {}, with any options that it needs, and use its output", command(folder)),
        )
    };
    let wrapper = wrap(root).map_err(|error| failed(&error))?;
    let mut child = start(wrapper.path(), allows_remote).map_err(|error| match error.kind() {
        io::ErrorKind::NotFound => failed(&"neither `kustomize` nor `kubectl` is installed"),
        _ => failed(&error),
    })?;
    let output = child.stdout.take().ok_or_else(|| failed(&"its output cannot be read"))?;
    let rendered = sources.decode(&folder.join("<rendered>"), output);
    let status = child.wait().map_err(|error| failed(&error))?;
    let mut rendered = rendered?;
    rendered.role = Role::Rendered;
    if status.success() { Ok(rendered) } else { Err(failed(&"Kustomize failed")) }
}

fn wrap(root: &Path) -> io::Result<tempfile::TempDir> {
    let wrapper = tempfile::tempdir()?;
    // Kustomize takes no absolute path to a folder.
    let to_top =
        PathBuf::from_iter(relative_to_root(&wrapper.path().canonicalize()?).iter().map(|_| ".."));
    let resource = to_top.join(relative_to_root(root));
    let kustomization =
        json!({"resources": [resource.to_string_lossy()], "buildMetadata": ["originAnnotations"]});
    fs::write(wrapper.path().join("kustomization.yaml"), kustomization.to_string())?;
    Ok(wrapper)
}

/// Starts `kustomize`, or else `kubectl kustomize`. No flag is passed, so plugins and Helm stay off. Their error
/// output is discarded, because it can quote a Secret.
fn start(folder: &Path, allows_remote: bool) -> io::Result<Child> {
    let spawn = |program, verb| {
        let mut command = Command::new(program);
        command.arg(verb).arg(folder).envs(OFFLINE.into_iter().filter(|_| !allows_remote));
        command.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::null()).spawn()
    };
    match spawn("kustomize", "build") {
        Err(error) if error.kind() == io::ErrorKind::NotFound => spawn("kubectl", "kustomize"),
        started => started,
    }
}

/// Strips the root and any `.` or `..` from a path, so that the wrapper's relative path to a file equals the absolute
/// one.
pub fn relative_to_root(path: &Path) -> PathBuf {
    path.components().filter(|part| matches!(part, Component::Normal(_))).collect()
}

/// Resolves each `..` by name, as Kustomize does when it says where an object came from.
fn normalize(path: &Path) -> PathBuf {
    let mut normal = PathBuf::new();
    for part in path.components() {
        if part == Component::ParentDir && normal.file_name().is_some() {
            normal.pop();
        } else {
            normal.push(part);
        }
    }
    normal
}
