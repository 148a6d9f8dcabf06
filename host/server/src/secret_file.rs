//! Reads the small files that settings name.

use std::fs::File;
use std::io::Read;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use anyhow::{Context, Result, ensure};

const MAX_SECRET_BYTES: u64 = 64 << 10;

/// Reads a file, but stops one byte past the limit, which is enough for the component to refuse the size.
///
/// # Errors
/// The file cannot be opened or read.
pub fn read_up_to(path: &Path, limit: usize) -> Result<Vec<u8>> {
    let mut bytes = Vec::with_capacity(4096);
    File::open(path)?.take(limit as u64 + 1).read_to_end(&mut bytes)?;
    Ok(bytes)
}

/// Returns the text of a file that only its owner may read, without the white space around it. `key` is the
/// setting that named the file, for the error.
///
/// # Errors
/// The file is unreadable, open to other users, over 64 KiB, empty or not UTF-8.
pub fn read_secret(key: &str, path: &Path) -> Result<String> {
    read_private(path).with_context(|| format!("`{key}`: cannot use `{}`", path.display()))
}

fn read_private(path: &Path) -> Result<String> {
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

/// Returns whether a file's mode keeps other users out. The group may read a file that root owns, because that is how
/// Kubernetes gives a mounted Secret to a pod that is not root.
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
