//! Reads the text of the files.

use std::borrow::Cow;
use std::fs::File;
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use crate::kustomization::{self, is_kustomization};
use crate::node::Value;
use crate::source::Source;
use crate::walk::{is_manifest, shown, unreadable, walk};
use crate::{InputError, mentions, yaml};

const MAX_TOTAL_BYTES: u64 = 64 << 20;
const BYTE_ORDER_MARK: char = '\u{feff}';

/// The text of some manifest files.
#[derive(Default)]
pub struct Sources {
    pub(crate) files: Vec<Source>,
    total_bytes: u64,
}

/// The files under one folder, each with its path. They are sorted by their parent folders.
pub(crate) type FolderFiles = Vec<(PathBuf, Source)>;

/// Returns the files at any depth under a folder.
#[expect(
    clippy::indexing_slicing,
    reason = "`partition_point` never returns more than the length of its slice."
)]
pub(crate) fn under<'f>(found: &'f FolderFiles, folder: &Path) -> &'f [(PathBuf, Source)] {
    let rest = &found[found.partition_point(|(path, _)| path.parent() < Some(folder))..];
    &rest[..rest.partition_point(|(path, _)| path.starts_with(folder))]
}

impl Sources {
    /// Reads files, folders (to any depth) and `-`, which is standard input. Unlike
    /// [`Repository`](crate::Repository), this runs no program and passes over no manifest.
    ///
    /// # Errors
    /// Fails if a file cannot be read or decoded, the files are over 64 MiB in all, or a kustomization is named as a
    /// file or could change the objects of a folder.
    pub fn read(paths: &[impl AsRef<Path>]) -> Result<Self, InputError> {
        Self::read_each(paths, |sources, folder| {
            let found = sources.find(folder, |_, _| Ok(false))?;
            let matters = |text: &str| mentions::objects(text) || mentions::secrets(text);
            kustomization::refuse_any(&found, matters)?;
            let manifests = found.into_iter().filter(|(path, _)| is_manifest(path));
            sources.files.extend(manifests.map(|(_, source)| source));
            Ok(())
        })
    }

    pub(crate) fn read_each(
        paths: &[impl AsRef<Path>],
        mut add_folder: impl FnMut(&mut Self, &Path) -> Result<(), InputError>,
    ) -> Result<Self, InputError> {
        let mut sources = Self::default();
        for path in paths.iter().map(AsRef::as_ref) {
            if path == Path::new("-") {
                sources.add(Path::new("<stdin>"), io::stdin().lock())?;
            } else if path.is_dir() {
                add_folder(&mut sources, path)?;
            } else if is_kustomization(path) {
                return Err(InputError::new(
                    format!("{} decides what its folder holds, and is no manifest", shown(path)),
                    "name its folder",
                ));
            } else {
                let source = sources.open(path)?;
                sources.files.push(source);
            }
        }
        Ok(sources)
    }

    /// Adds one file's content, in UTF-8 or, after a byte order mark, UTF-16.
    ///
    /// # Errors
    /// Fails if the content cannot be read or decoded, or takes the files over 64 MiB in all.
    pub fn add(&mut self, name: &Path, content: impl Read) -> Result<(), InputError> {
        self.decode(name, content).map(|source| self.files.push(source))
    }

    pub(crate) fn open(&mut self, path: &Path) -> Result<Source, InputError> {
        self.decode(path, File::open(path).map_err(|error| unreadable(path, &error))?)
    }

    /// Reads and decodes one file's content. The file counts towards the size limit, but is not added to `files`.
    pub(crate) fn decode(&mut self, name: &Path, content: impl Read) -> Result<Source, InputError> {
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
            return Err(InputError::new(
                message,
                "name only the files and folders that hold these kinds",
            ));
        }
        let (text, _, is_malformed) = encoding_rs::UTF_8.decode(&bytes);
        let source = Source::new(name.display().to_string(), without_inner_marks(text));
        if is_malformed {
            let offset = source.text.find(char::REPLACEMENT_CHARACTER).unwrap_or_default();
            return Err(InputError::new(
                format!("{} is not valid UTF-8", shown(name)),
                "save it as UTF-8",
            )
            .at(source.cautious_position(&(offset..offset + 3)), "not UTF-8"));
        }
        Ok(source)
    }

    pub(crate) fn find(
        &mut self,
        folder: &Path,
        is_ignored: impl FnMut(&Path, bool) -> Result<bool, InputError>,
    ) -> Result<FolderFiles, InputError> {
        let mut found = Vec::new();
        walk(folder, is_ignored, |name, _, open| {
            let file = open().map_err(|error| unreadable(name, &error))?;
            found.push((name.into(), self.decode(name, file)?));
            Ok(())
        })?;
        // This order keeps the files under one folder next to each other, which `under` relies on.
        found.sort_by(|(one, _): &(PathBuf, _), (other, _)| one.parent().cmp(&other.parent()));
        Ok(found)
    }

    /// Parses a file that holds a single document, such as a service's configuration.
    ///
    /// # Errors
    /// Fails if the text is not valid YAML or JSON, or does not hold exactly one document.
    #[expect(
        clippy::expect_used,
        reason = "The JSON comes from `to_json`, and is nested less deeply than the parser's limit."
    )]
    pub fn document(&self) -> Result<serde_json::Value, InputError> {
        let documents = self
            .files
            .iter()
            .map(|source| yaml::parse(source, &mut yaml::LimitUsage::default()))
            .collect::<Result<Vec<_>, _>>()?
            .concat();
        let mut written =
            documents.iter().filter(|document| !matches!(document.value, Value::Null));
        match (written.next(), written.next()) {
            (Some(only), None) => {
                Ok(serde_json::from_slice(&only.to_json()).expect("it was just written"))
            }
            _ => Err(InputError::new(
                "the file must hold exactly one document",
                "write one map of settings",
            )),
        }
    }
}

/// Removes a byte order mark that follows a `---` line. Files that were saved with such marks keep them when they are
/// joined.
fn without_inner_marks(text: Cow<'_, str>) -> String {
    if !text.contains(BYTE_ORDER_MARK) {
        return text.into_owned();
    }
    let lines = || text.split_inclusive('\n');
    let follows_separator = [false].into_iter().chain(lines().map(|line| line.starts_with("---")));
    lines()
        .zip(follows_separator)
        .map(|(line, is_first)| {
            line.strip_prefix(BYTE_ORDER_MARK).filter(|_| is_first).unwrap_or(line)
        })
        .collect()
}
