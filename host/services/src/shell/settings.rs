//! A configuration file, in JSON or YAML. Each part of a service takes its own keys, so every error
//! names its key, and any key that is left is unknown.

use std::fs::File;
use std::io::Read;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use celln_authz::Component;
use celln_authz_manifests::Sources;
use serde::de::DeserializeOwned;
use serde_json::{Map, Value};

const MAX_SECRET_BYTES: u64 = 64 << 10;

pub struct Settings {
    folder: PathBuf,
    unread: Map<String, Value>,
    known: Vec<&'static str>,
}

impl Settings {
    pub fn read(file: &Path) -> Result<Self> {
        ensure!(!file.is_dir(), "`{}` is a folder, not a configuration file", file.display());
        let Value::Object(unread) = Sources::read(&[file])?.document()? else {
            bail!("`{}` is not a map of settings", file.display())
        };
        Ok(Self { folder: file.parent().unwrap_or(file).into(), unread, known: Vec::new() })
    }

    pub fn optional<T: DeserializeOwned>(&mut self, key: &'static str) -> Result<Option<T>> {
        self.known.push(key);
        self.unread
            .remove(key)
            .map(serde_json::from_value)
            .transpose()
            .with_context(|| format!("`{key}` is not valid"))
    }

    pub fn required<T: DeserializeOwned>(&mut self, key: &'static str) -> Result<T> {
        self.optional(key)?.with_context(|| self.missing(key))
    }

    pub fn one_or_more(&mut self, key: &'static str) -> Result<Option<Vec<String>>> {
        if let Some(one @ Value::String(_)) = self.unread.get_mut(key) {
            *one = vec![one.take()].into();
        }
        self.optional(key)
    }

    pub fn positive(&mut self, key: &'static str, default: u32) -> Result<usize> {
        let number = self.optional(key)?.unwrap_or(default);
        ensure!(number > 0, "`{key}` must be at least 1");
        Ok(number as usize)
    }

    /// A relative path starts from the configuration file's folder.
    pub fn path(&mut self, key: &'static str) -> Result<Option<PathBuf>> {
        let path: Option<PathBuf> = self.optional(key)?;
        Ok(path.filter(|path| !path.as_os_str().is_empty()).map(|path| self.folder.join(path)))
    }

    pub fn required_path(&mut self, key: &'static str) -> Result<PathBuf> {
        self.path(key)?.with_context(|| self.missing(key))
    }

    /// The text of an owner-only file, without the white space around it.
    pub fn secret(&mut self, key: &'static str) -> Result<Option<String>> {
        let read = |path: PathBuf| {
            read_secret(&path).with_context(|| format!("`{key}`: cannot use `{}`", path.display()))
        };
        self.path(key)?.map(read).transpose()
    }

    pub fn required_secret(&mut self, key: &'static str) -> Result<String> {
        self.secret(key)?.with_context(|| self.missing(key))
    }

    pub fn cluster_id(&mut self) -> Result<String> {
        let id: String = self.required("clusterId")?;
        ensure!(!id.trim().is_empty(), "`clusterId` is blank");
        Ok(id)
    }

    /// The component, under the dialect that the file names. With none, the command line's stands.
    pub fn dialect(&mut self, component: &Component) -> Result<Component> {
        let named = self.optional::<String>("dialect")?.map(|name| name.parse()).transpose();
        let named = named.map_err(anyhow::Error::msg).context("`dialect` is not valid")?;
        Ok(component.with_dialect(named.unwrap_or(component.dialect())))
    }

    pub fn finish(self) -> Result<()> {
        match self.unread.keys().next() {
            Some(key) => {
                bail!("`{key}` is not a setting. The settings are {}", self.known.join(", "))
            }
            None => Ok(()),
        }
    }

    /// A key that is missing has often been misspelt.
    fn missing(&self, key: &str) -> String {
        let near = self.unread.keys().find(|other| {
            strsim::damerau_levenshtein(&other.to_lowercase(), &key.to_lowercase()) <= 2
        });
        near.map_or_else(
            || format!("`{key}` is required"),
            |near| format!("`{key}` is required, and `{near}` is not a setting"),
        )
    }
}

/// It stops a byte past the limit, which is enough for the component to refuse the size.
pub fn read_up_to(path: &Path, limit: usize) -> Result<Vec<u8>> {
    let mut bytes = Vec::with_capacity(4096);
    File::open(path)?.take(limit as u64 + 1).read_to_end(&mut bytes)?;
    Ok(bytes)
}

pub fn read_secret(path: &Path) -> Result<String> {
    let file = File::open(path)?;
    let metadata = file.metadata()?;
    ensure!(
        is_private(metadata.mode(), metadata.uid(), rustix::process::geteuid().as_raw()),
        "only its owner may have access to it: `chmod 600`"
    );
    let mut text = String::new();
    ensure!(
        file.take(MAX_SECRET_BYTES + 1).read_to_string(&mut text)? as u64 <= MAX_SECRET_BYTES,
        "it is over 64 KiB"
    );
    let text = text.trim_start_matches('\u{feff}').trim();
    ensure!(!text.is_empty(), "it is empty");
    Ok(text.into())
}

/// Kubernetes mounts a Secret as root's, and lets a pod that is not root read it through its group.
fn is_private(mode: u32, owner: u32, reader: u32) -> bool {
    mode & if owner == 0 && reader != 0 { 0o037 } else { 0o077 } == 0
}

#[cfg(test)]
mod tests {
    #[test]
    fn only_a_file_of_roots_may_be_read_through_its_group() {
        let cases = [
            (0o600, 7, 7),
            (0o440, 0, 7),
            (0o440, 7, 7),
            (0o440, 0, 0),
            (0o460, 0, 7),
            (0o444, 0, 7),
        ];
        assert_eq!(
            cases.map(|(mode, owner, reader)| super::is_private(mode, owner, reader)),
            [true, true, false, false, false, false]
        );
    }
}
