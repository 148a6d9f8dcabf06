//! Finds the files of a folder. The folder is opened once, as a capability, so that no name inside it can reach
//! outside it.

use std::collections::HashSet;
use std::ffi::OsStr;
use std::io;
use std::path::{Path, PathBuf};

use cap_std::fs::{Dir, Metadata};
use celln_authz::Escaped;

use crate::InputError;
use crate::kustomization::is_kustomization;

const EXTENSIONS: [&str; 3] = ["yaml", "yml", "json"];

/// Visits each manifest under `path`, with its name for users and a way to open it. `is_ignored` is given
/// each path within the folder, and whether that is a folder itself.
pub fn walk(
    path: &Path,
    mut is_ignored: impl FnMut(&Path, bool) -> Result<bool, InputError>,
    mut visit: impl FnMut(
        &Path,
        &Metadata,
        &dyn Fn() -> io::Result<cap_std::fs::File>,
    ) -> Result<(), InputError>,
) -> Result<(), InputError> {
    let root = Dir::open_ambient_dir(path, cap_std::ambient_authority())
        .map_err(|error| unreadable(path, &error))?;
    let mut pending = vec![PathBuf::new()];
    // A link may lead to a folder that has been read, or back to its own parent.
    let mut visited = HashSet::new();
    while let Some(folder) = pending.pop() {
        let here = Path::new(".").join(&folder);
        let unreadable_folder = |error| unreadable(&path.join(&folder), &error);
        if !visited.insert(root.canonicalize(&here).map_err(unreadable_folder)?) {
            continue;
        }
        let names = root
            .read_dir(&here)
            .and_then(|entries| entries.map(|entry| Ok(entry?.file_name())).collect());
        let mut names: Vec<_> = names.map_err(unreadable_folder)?;
        names.sort();
        // Kubernetes keeps a mounted volume's files under `..data`, and links to them by name.
        let is_mount = names.iter().any(|name| name == "..data");
        let is_hidden = |name: &OsStr| {
            name == ".git" || (is_mount && name.as_encoded_bytes().starts_with(b".."))
        };
        for entry in names.iter().filter(|name| !is_hidden(name)).map(|name| folder.join(name)) {
            let name = path.join(&entry);
            let metadata = root.metadata(&entry);
            let is_folder = metadata.as_ref().map_or_else(|_| name.is_dir(), Metadata::is_dir);
            if is_ignored(&entry, is_folder)? {
                continue;
            }
            // A link that is broken here, and has no extension, may be a folder somewhere else.
            let is_other_file = || {
                !is_folder && !is_read(&entry) && (name.is_file() || entry.extension().is_some())
            };
            let metadata = match metadata {
                Ok(metadata) => metadata,
                Err(error) if !name.is_symlink() => return Err(unreadable(&name, &error)),
                Err(_) if is_other_file() => continue,
                Err(error) => return Err(bad_link(&name, &error)),
            };
            if metadata.is_dir() {
                pending.push(entry);
            } else if is_read(&entry) {
                // Opening a pipe would wait for ever.
                let open = || {
                    if metadata.is_file() {
                        root.open(&entry)
                    } else {
                        Err(io::Error::other("it is not a regular file"))
                    }
                };
                visit(&name, &metadata, &open)?;
            }
        }
    }
    Ok(())
}

/// Returns whether a file of this name can affect what is applied.
pub fn is_read(path: &Path) -> bool {
    is_manifest(path)
        || is_kustomization(path)
        || path.extension().is_some_and(|extension| extension == "tpl")
}

pub fn is_manifest(path: &Path) -> bool {
    path.extension().is_some_and(|extension| {
        EXTENSIONS.iter().any(|known| extension.eq_ignore_ascii_case(known))
    })
}

pub fn shown(path: &Path) -> String {
    format!("`{}`", Escaped(&path.to_string_lossy()))
}

/// Formats a command that a user can paste into a shell.
pub fn shown_command(program: &str, path: &Path) -> String {
    let path = path.to_string_lossy();
    format!("`{program} {}`", Escaped(&shlex::try_quote(&path).unwrap_or_default()))
}

pub fn unreadable(path: &Path, error: &io::Error) -> InputError {
    InputError::new(
        format!("cannot read {}: {error}", shown(path)),
        "check its name and permissions, or move it out of the folder",
    )
}

fn bad_link(path: &Path, error: &io::Error) -> InputError {
    InputError::new(
        format!("cannot follow the link {}: {error}", shown(path)),
        "a link must be relative and stay inside the folder. Replace it with a copy, or remove it and name its target on the command line",
    )
}
