//! The files that a user asks to leave out, in the syntax of `.gitignore`.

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

pub struct Rules<'r> {
    root: &'r Path,
    excluded: Gitignore,
    /// Each folder's own file, once it has been looked for.
    of_folders: HashMap<PathBuf, Gitignore>,
}

impl<'r> Rules<'r> {
    pub fn new(root: &'r Path, exclude: &[String]) -> Result<Self, InputError> {
        Ok(Self {
            root,
            excluded: patterns("`--exclude`", exclude.iter().map(String::as_str))?,
            of_folders: HashMap::new(),
        })
    }

    /// The nearest folder with a pattern that matches decides, as in Git.
    pub fn ignore(&mut self, entry: &Path, is_folder: bool) -> Result<bool, InputError> {
        if self.excluded.matched(entry, is_folder).is_ignore() {
            return Ok(true);
        }
        for folder in entry.ancestors().skip(1) {
            if !self.of_folders.contains_key(folder) {
                let file = self.root.join(folder).join(FILE_NAME);
                let text = if file.is_file() {
                    Sources::default().open(&file)?.text
                } else {
                    String::new()
                };
                self.of_folders.insert(folder.into(), patterns(&shown(&file), text.lines())?);
            }
            let verdict = self.of_folders[folder]
                .matched(entry.strip_prefix(folder).unwrap_or(entry), is_folder);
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

/// What was left out of the folders that were read: each folder, and a path within it.
#[derive(Default)]
pub struct Ignored(pub(crate) Vec<(PathBuf, PathBuf)>);

impl Ignored {
    /// An edit could otherwise hide a widening by ignoring it.
    pub fn check_same_as(&self, other: &Self) -> Result<(), InputError> {
        let (own, others) = (self.digests()?, other.digests()?);
        let differs = |path: &&PathBuf| own.get(*path) != others.get(*path);
        own.keys().chain(others.keys()).find(differs).map_or(Ok(()), |path| {
            Err(InputError::new(
                format!("cannot decide: {} could hold our kinds, and is ignored on one side only or differs", shown(path)),
                format!("have it reviewed by itself, or take it out of `--exclude` and `{FILE_NAME}`"),
            ))
        })
    }

    /// Of each ignored file that could hold our kinds, by its path within its folder.
    fn digests(&self) -> Result<BTreeMap<PathBuf, Vec<Vec<u8>>>, InputError> {
        let (mut digests, mut pending) = (BTreeMap::<_, Vec<_>>::new(), self.0.clone());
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
                // What cannot be read as text cannot be ruled out.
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
