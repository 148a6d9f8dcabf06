//! Reads the files that the arguments name. `-` is standard input, and nothing is read without a limit.

use std::fs::File;
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow, ensure};
use celln_authz::{
    Component, MAX_CREDENTIAL_BYTES, MAX_DOCUMENT_BYTES, MAX_KEY_SET_BYTES, Verifier,
};
use celln_authz_authoring::history::History;
use clap::builder::{PathBufValueParser, TypedValueParser};
use serde::Deserialize;

pub fn open(path: &Path) -> Result<Box<dyn Read + Send>> {
    if path == Path::new("-") {
        return Ok(Box::new(io::stdin()));
    }
    Ok(Box::new(File::open(path).with_context(|| unreadable(path))?))
}

/// Opens what `ledger export` printed. `manifests` are the command's other inputs, which are checked because only one
/// input can be standard input.
pub fn history(path: Option<&Path>, manifests: &[PathBuf]) -> Result<Option<History<'static>>> {
    let Some(path) = path else { return Ok(None) };
    ensure_one_stdin(&Vec::from_iter(manifests.iter().map(PathBuf::as_path).chain([path])))?;
    let input = Box::new(io::BufReader::with_capacity(256 << 10, open(path)?));
    Ok(Some(History { name: path.display().to_string(), input }))
}

pub fn unreadable(path: &Path) -> String {
    // Someone who pastes a credential in place of its file's name must not find it in a log.
    let is_credential = path.as_os_str().as_encoded_bytes().starts_with(b"eyJ");
    if is_credential {
        "give a file's name, not a credential".into()
    } else {
        format!("cannot read `{}`", path.display())
    }
}

pub fn ensure_one_stdin(paths: &[&Path]) -> Result<()> {
    ensure!(
        paths.iter().filter(|path| **path == Path::new("-")).count() <= 1,
        "only one file can be `-`, standard input"
    );
    Ok(())
}

/// Returns a parser for the name of a file to write. It rejects `-`, because standard output has the result.
pub fn file_to_write() -> impl TypedValueParser<Value = PathBuf> {
    PathBufValueParser::new().try_map(|path| {
        if path == Path::new("-") {
            Err("name a file: standard output has the result")
        } else {
            Ok(path)
        }
    })
}

pub fn whole(path: &Path, limit: usize) -> Result<Vec<u8>> {
    let bytes = read_one_past_limit(path, limit)?;
    ensure!(bytes.len() <= limit, "`{}` is over the limit of {limit} bytes", path.display());
    Ok(bytes)
}

/// Reads a text file that a person may have saved, so the file may start with a byte order mark.
pub fn text(path: &Path) -> Result<String> {
    let bytes = whole(path, MAX_DOCUMENT_BYTES)?;
    let (text, _, is_malformed) = encoding_rs::UTF_8.decode(&bytes);
    ensure!(!is_malformed, "`{}` is not valid UTF-8", path.display());
    Ok(text.into_owned())
}

/// Reads a decision byte for byte. It is left to the component to refuse one that is too large.
pub fn decision(path: &Path) -> Result<Vec<u8>> {
    read_one_past_limit(path, MAX_DOCUMENT_BYTES)
}

/// Reads a credential byte for byte, except that the white space around it is removed.
pub fn credential(path: &Path) -> Result<Vec<u8>> {
    const MAX_FILE_BYTES: usize = 2 * MAX_CREDENTIAL_BYTES;
    let bytes = read_one_past_limit(path, MAX_FILE_BYTES)?;
    // A file that was cut short is not trimmed, so that it stays too large even if it was cut in white space.
    Ok(if bytes.len() > MAX_FILE_BYTES { bytes } else { bytes.trim_ascii().into() })
}

pub fn verifier(component: &Component, jwks: &Path) -> Result<Verifier> {
    let keys = read_one_past_limit(jwks, MAX_KEY_SET_BYTES)?;
    component.verifier(keys).with_context(|| format!("cannot trust `{}`", jwks.display()))
}

pub fn json<'a, T: Deserialize<'a>>(text: &'a str) -> Result<T> {
    // serde would also accept a list of the members' values in place of an object.
    ensure!(text.trim_start().starts_with('{'), "it is not a JSON object");
    serde_json::from_str(text).map_err(|error| {
        // serde's message quotes a string that is in the wrong place, and that string may be a credential.
        let message = error.to_string();
        match message
            .strip_prefix("invalid type: string ")
            .and_then(|rest| rest.rsplit_once(", expected "))
        {
            Some((_, expected)) => anyhow!("found a string, but expected {expected}"),
            None => anyhow!(message),
        }
    })
}

/// Returns a digest in the form `sha256:HEX`. The text may also be bare digits, as `sha256sum` prints them.
pub fn digest(text: &str) -> String {
    let text = text.to_ascii_lowercase();
    if text.starts_with("sha256:") { text } else { format!("sha256:{text}") }
}

fn read_one_past_limit(path: &Path, limit: usize) -> Result<Vec<u8>> {
    let mut bytes = Vec::new();
    open(path)?.take(limit as u64 + 1).read_to_end(&mut bytes).with_context(|| unreadable(path))?;
    Ok(bytes)
}
