//! Writes a file that an argument names.

use std::fs::{self, File};
use std::io::{BufReader, Read};
use std::path::Path;

use anyhow::{Context, Result, ensure};

/// Writes the file, unless that would destroy something else.
///
/// A slip such as `--decision-out *.yaml` must not cost a manifest or a key. So this replaces only an empty file, or
/// one that `is_earlier` recognises as an earlier `what`.
pub fn save(
    file: &Path,
    bytes: &[u8],
    what: &str,
    is_earlier: fn(&mut dyn Read) -> bool,
) -> Result<()> {
    let name = file.display();
    let is_taken = file.metadata().is_ok_and(|old| old.is_file() && old.len() > 0);
    ensure!(
        !is_taken || File::open(file).is_ok_and(|old| is_earlier(&mut BufReader::new(old))),
        "`{name}` exists and is no {what}, so it was not replaced; name another file, or remove it"
    );
    fs::write(file, bytes).with_context(|| format!("cannot write `{name}`"))
}
