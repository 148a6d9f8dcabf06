//! Finds and reads the files. A folder is opened once, as a capability, so that no name inside it
//! can reach outside it.

use std::collections::HashSet;
use std::ffi::OsStr;
use std::fs::File;
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use cap_std::fs::{Dir, Metadata};
use celln_authz::Escaped;

use crate::node::Value;
use crate::source::Source;
use crate::{Problem, yaml};

const MAX_TOTAL_BYTES: u64 = 64 << 20;
const EXTENSIONS: [&str; 3] = ["yaml", "yml", "json"];

/// The text of some manifest files.
#[derive(Default)]
pub struct Sources {
    pub(crate) files: Vec<Source>,
    total_bytes: u64,
}

impl Sources {
    /// Reads files, folders (to any depth) and `-`, which is standard input.
    pub fn read(paths: &[impl AsRef<Path>]) -> Result<Self, Problem> {
        let mut sources = Self::default();
        for path in paths.iter().map(AsRef::as_ref) {
            if path == Path::new("-") {
                sources.add(Path::new("<stdin>"), io::stdin().lock())?;
            } else if path.is_dir() {
                sources.add_folder(path)?;
            } else {
                sources.add(path, File::open(path).map_err(|error| unreadable(path, &error))?)?;
            }
        }
        Ok(sources)
    }

    /// Adds one file's content, in UTF-8 or, after a byte order mark, UTF-16.
    pub fn add(&mut self, name: &Path, content: impl Read) -> Result<(), Problem> {
        let mut bytes = Vec::new();
        let room = MAX_TOTAL_BYTES.saturating_sub(self.total_bytes);
        self.total_bytes += content
            .take(room + 1)
            .read_to_end(&mut bytes)
            .map_err(|error| unreadable(name, &error))? as u64;
        if self.total_bytes > MAX_TOTAL_BYTES {
            let message = format!(
                "with {}, the manifests are over the limit of {} MiB",
                shown(name),
                MAX_TOTAL_BYTES >> 20
            );
            return Err(Problem::new(
                message,
                "name only the files and folders that hold these kinds",
            ));
        }
        let (text, _, is_malformed) = encoding_rs::UTF_8.decode(&bytes);
        let source = Source::new(name.display().to_string(), text.into_owned());
        if is_malformed {
            let offset = source.text.find(char::REPLACEMENT_CHARACTER).unwrap_or_default();
            return Err(Problem::new(
                format!("{} is not valid UTF-8", shown(name)),
                "save it as UTF-8",
            )
            .at(source.cautious_position(&(offset..offset + 3)), "not UTF-8"));
        }
        self.files.push(source);
        Ok(())
    }

    fn add_folder(&mut self, path: &Path) -> Result<(), Problem> {
        walk(path, |name, _, open| {
            self.add(name, open().map_err(|error| unreadable(name, &error))?)
        })
    }

    /// The one document of the one file, such as a service's configuration.
    pub fn document(&self) -> Result<serde_json::Value, Problem> {
        let documents = self
            .files
            .iter()
            .map(|source| yaml::parse(source, &mut yaml::Spent::default()))
            .collect::<Result<Vec<_>, _>>()?
            .concat();
        let mut written =
            documents.iter().filter(|document| !matches!(document.value, Value::Null));
        match (written.next(), written.next()) {
            (Some(only), None) => {
                Ok(serde_json::from_slice(&only.to_json()).expect("it was just written"))
            }
            _ => Err(Problem::new(
                "the file must hold exactly one document",
                "write one map of settings",
            )),
        }
    }
}

/// Visits each manifest under `path`, with its name for users and a way to open it.
pub fn walk(
    path: &Path,
    mut visit: impl FnMut(
        &Path,
        &Metadata,
        &dyn Fn() -> io::Result<cap_std::fs::File>,
    ) -> Result<(), Problem>,
) -> Result<(), Problem> {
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
            let metadata =
                root.metadata(&entry).map_err(|error| match root.symlink_metadata(&entry) {
                    Ok(link) if link.is_symlink() => bad_link(&name, &error),
                    _ => unreadable(&name, &error),
                })?;
            if metadata.is_dir() {
                pending.push(entry);
            } else if is_manifest(&entry) {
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

fn is_manifest(path: &Path) -> bool {
    path.extension().is_some_and(|extension| {
        EXTENSIONS.iter().any(|known| extension.eq_ignore_ascii_case(known))
    })
}

fn shown(path: &Path) -> String {
    format!("`{}`", Escaped(&path.to_string_lossy()))
}

fn unreadable(path: &Path, error: &io::Error) -> Problem {
    Problem::new(
        format!("cannot read {}: {error}", shown(path)),
        "check its name and permissions, or move it out of the folder",
    )
}

fn bad_link(path: &Path, error: &io::Error) -> Problem {
    Problem::new(
        format!("cannot follow the link {}: {error}", shown(path)),
        "a link must be relative and stay inside the folder. Replace it with a copy, or remove it and name its target on the command line",
    )
}
