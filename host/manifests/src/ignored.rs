//! The files that a user asks to leave out, in the syntax of `.gitignore`.

use std::collections::hash_map::Entry;
use std::collections::{BTreeMap, HashMap};
use std::fs;
use std::path::{Path, PathBuf};

use celln_authz::Escaped;
use ignore::gitignore::{Gitignore, GitignoreBuilder};
use sha2::{Digest, Sha256};

use crate::kustomization::is_kustomization;
use crate::walk::{is_read, shown, unreadable};
use crate::{InputError, Sources, mentions};

const FILE_NAME: &str = ".celln-authzignore";

pub struct IgnoreRules<'r> {
    root: &'r Path,
    excluded: Gitignore,
    /// The patterns in each folder's own ignore file, for the folders that have been looked at.
    of_folders: HashMap<PathBuf, Gitignore>,
}

impl<'r> IgnoreRules<'r> {
    pub fn new(root: &'r Path, exclude: &[String]) -> Result<Self, InputError> {
        Ok(Self {
            root,
            excluded: patterns("`--exclude`", exclude.iter().map(String::as_str))?,
            of_folders: HashMap::new(),
        })
    }

    /// Returns whether to leave out a file or folder. As in Git, the nearest folder with a matching pattern decides.
    pub fn ignore(&mut self, entry: &Path, is_folder: bool) -> Result<bool, InputError> {
        if self.excluded.matched(entry, is_folder).is_ignore() {
            return Ok(true);
        }
        for folder in entry.ancestors().skip(1) {
            let folder_patterns = match self.of_folders.entry(folder.into()) {
                Entry::Occupied(known) => known.into_mut(),
                Entry::Vacant(unknown) => {
                    let file = self.root.join(folder).join(FILE_NAME);
                    let text = if file.is_file() {
                        Sources::default().open(&file)?.text
                    } else {
                        String::new()
                    };
                    unknown.insert(patterns(&shown(&file), text.lines())?)
                }
            };
            let verdict =
                folder_patterns.matched(entry.strip_prefix(folder).unwrap_or(entry), is_folder);
            if !verdict.is_none() {
                return Ok(verdict.is_ignore());
            }
        }
        Ok(false)
    }
}

fn patterns<'l>(
    place: &str,
    mut lines: impl Iterator<Item = &'l str>,
) -> Result<Gitignore, InputError> {
    let mut builder = GitignoreBuilder::new(".");
    let added = lines.try_for_each(|line| builder.add_line(None, line).map(drop));
    added.and_then(|()| builder.build()).map_err(|error| {
        InputError::new(
            format!("{place} has a bad pattern: {}", Escaped(&error.to_string())),
            "write it as for `.gitignore`",
        )
    })
}

/// The files and folders that were left out. Each is given as the folder that was read and a path within it.
#[derive(Default)]
pub struct Ignored(pub(crate) Vec<(PathBuf, PathBuf)>);

impl Ignored {
    /// Checks that both sides of a comparison ignore the same files, among those that could hold our kinds. An edit
    /// could otherwise hide a widening by ignoring the file that has it.
    ///
    /// # Errors
    /// Fails if such a file is ignored on one side only, differs between the sides, or cannot be read.
    pub fn check_same_as(&self, other: &Self) -> Result<(), InputError> {
        let own = self.digests()?;
        let others = other.digests()?;
        let differs = |path: &&PathBuf| own.get(*path) != others.get(*path);
        own.keys().chain(others.keys()).find(differs).map_or(Ok(()), |path| {
            Err(InputError::new(
                format!("cannot decide: {} could hold our kinds, and is ignored on one side only or differs", shown(path)),
                format!("have it reviewed by itself, or take it out of `--exclude` and `{FILE_NAME}`"),
            ))
        })
    }

    /// Returns the digest of each ignored file that could hold our kinds, by its path within its folder.
    fn digests(&self) -> Result<BTreeMap<PathBuf, Vec<Vec<u8>>>, InputError> {
        let mut digests = BTreeMap::<_, Vec<_>>::new();
        let mut pending = self.0.clone();
        while let Some((root, entry)) = pending.pop() {
            let path = root.join(&entry);
            let failed = |error| unreadable(&path, &error);
            let content = if path.is_dir() && path.is_symlink() {
                path.read_link().map_err(failed)?.into_os_string().into_encoded_bytes()
            } else if path.is_dir() {
                for child in fs::read_dir(&path).map_err(failed)? {
                    pending.push((root.clone(), entry.join(child.map_err(failed)?.file_name())));
                }
                continue;
            } else if path.is_file() && is_read(&path) {
                // A file that cannot be read as text cannot be ruled out, so it counts.
                let text = Sources::default().open(&path).map(|source| source.text);
                let could_count =
                    |text: &String| mentions::objects(text) || mentions::own_documents(text);
                if !is_kustomization(&path) && text.is_ok_and(|text| !could_count(&text)) {
                    continue;
                }
                fs::read(&path).map_err(failed)?
            } else {
                continue;
            };
            digests.entry(entry).or_default().push(Sha256::digest(content).to_vec());
        }
        Ok(digests)
    }
}
