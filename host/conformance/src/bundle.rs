//! Reads a bundle's files, and checks that they are complete and unchanged.

use std::collections::BTreeMap;
use std::io::Read;
use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use cap_std::fs::Dir;
use celln_authz::{Component, Fault, sha256};

use crate::cases::MAX_FILE_BYTES;
use crate::inventory::Manifest;
use crate::{Cases, Report};

const SUMS: &str = "bundle/SHA256SUMS";
const PIN: &str = "bundle/BUNDLE.sha256";
const KEYS: &str = "signing/test-jwks.json";
const SCHEMAS: [&str; 2] = ["schema/credential.schema.json", "schema/decision.schema.json"];
/// The folder for further cases. They cannot go in `cases.json.gz`, because the contract fixes the names there.
const EXTRA: &str = "extra/";
const MAX_ENTRIES: usize = 1024;

macro_rules! embed {
    ($($path:literal),* $(,)?) => { [$(($path, include_bytes!(concat!("../bundle/", $path)).as_slice())),*] };
}

/// A conformance bundle: the content of every file, by its path within the bundle's folder.
pub struct Bundle(BTreeMap<String, Vec<u8>>);

impl Bundle {
    /// Returns this project's own bundle, which is built into the crate.
    pub fn own() -> Self {
        let files = embed![
            "README.md",
            "bundle/BUNDLE.sha256",
            "bundle/SHA256SUMS",
            "cases.json.gz",
            "extra/cases.json.gz",
            "extra/manifest.json",
            "manifest.json",
            "schema/credential.schema.json",
            "schema/decision.schema.json",
            "signing/test-jwks.json",
            "signing/test-private-keys.json",
        ];
        Self(files.map(|(path, bytes)| (path.into(), bytes.into())).into())
    }

    /// Reads every file at any depth under a folder. Their content is not checked until [`Self::run`].
    ///
    /// # Errors
    /// Fails if a file cannot be read or is not a regular file, or if there are more than 1024 files and folders or
    /// more than [`MAX_FILE_BYTES`] in all.
    pub fn read(folder: &Path) -> Result<Self> {
        let root = Dir::open_ambient_dir(folder, cap_std::ambient_authority())?;
        let mut files = BTreeMap::new();
        let mut pending = vec![String::new()];
        let mut room = MAX_FILE_BYTES;
        let mut entries = 0;
        while let Some(prefix) = pending.pop() {
            for entry in root.read_dir(format!("./{prefix}"))? {
                let path = format!("{prefix}{}", entry?.file_name().to_string_lossy());
                entries += 1;
                ensure!(entries <= MAX_ENTRIES, "it has more than {MAX_ENTRIES} files");
                let metadata =
                    root.metadata(&path).with_context(|| format!("cannot read `{path}`"))?;
                if metadata.is_dir() {
                    pending.push(format!("{path}/"));
                    continue;
                }
                ensure!(metadata.is_file(), "`{path}` is not a regular file");
                let mut bytes = Vec::new();
                let size =
                    root.open(&path).and_then(|file| file.take(room + 1).read_to_end(&mut bytes));
                let size = size.with_context(|| format!("cannot read `{path}`"))?;
                let Some(left) = room.checked_sub(size as u64) else {
                    bail!("it is over the limit of {} MiB", MAX_FILE_BYTES >> 20)
                };
                room = left;
                files.insert(path, bytes);
            }
        }
        Ok(Self(files))
    }

    /// Returns the digest of the list of checksums, which identifies the bundle, or `None` if that list is missing.
    pub fn pin(&self) -> Option<String> {
        self.0.get(SUMS).map(sha256)
    }

    /// Checks that the bundle is intact and has the given pin, and then runs every case. A bundle that is not intact
    /// gives one failed report for each error in it, and none of its cases runs.
    ///
    /// # Errors
    /// Returns a [`Fault`] if the host cannot finish a call of the component. A case that fails is a report, not an
    /// error.
    pub fn run(&self, component: &Component, pin: Option<&str>) -> Result<Vec<Report>, Fault> {
        let mut errors = self.checksum_errors(pin);
        if !errors.is_empty() {
            return Ok(errors);
        }
        let required = self.cases("", &mut errors);
        let has_extra = self.0.keys().any(|path| path.starts_with(EXTRA));
        let extra = if has_extra { self.cases(EXTRA, &mut errors) } else { None };
        for schema in SCHEMAS {
            self.parse(
                schema,
                |json| Ok(serde_json::from_slice::<serde_json::Value>(json)?),
                &mut errors,
            );
        }
        let verifier = match self.parse(KEYS, |jwks| Ok(component.verifier(jwks)), &mut errors) {
            Some(Err(celln_authz::Error::Fault(fault))) => return Err(fault),
            Some(verifier) => {
                verifier.map_err(|error| errors.push(Report::failed(KEYS, error))).ok()
            }
            None => None,
        };
        let (Some(verifier), Some(required), []) = (verifier, required, &errors[..]) else {
            return Ok(errors);
        };

        let mut reports = required.reproduce_digests(component)?;
        for cases in [required].into_iter().chain(extra) {
            reports.extend(cases.run(&verifier)?);
        }
        Ok(reports)
    }

    fn checksum_errors(&self, pin: Option<&str>) -> Vec<Report> {
        let Some((sums, actual)) = self.0.get(SUMS).zip(self.pin()) else {
            return vec![Report::failed(SUMS, "it is missing")];
        };
        let mut errors = Vec::new();
        if let Some(pin) = pin.filter(|pin| *pin != actual) {
            errors.push(Report::failed(SUMS, format!("the bundle's pin is {actual}, not {pin}")));
        }
        if self.0.get(PIN).map(Vec::as_slice) != Some(format!("{actual}\n").as_bytes()) {
            errors.push(Report::failed(
                PIN,
                format!("it does not hold {actual}, the digest of {SUMS}"),
            ));
        }
        let text = String::from_utf8_lossy(sums);
        let mut listed: BTreeMap<_, _> = text
            .lines()
            .filter_map(|line| line.split_once("  "))
            .map(|(hex, path)| (path, hex))
            .collect();
        let sorted: String = listed.iter().map(|(path, hex)| format!("{hex}  {path}\n")).collect();
        if sorted.as_bytes() != sums {
            errors.push(Report::failed(SUMS, "it is not one line for each file, sorted by path"));
        }
        for (path, bytes) in self.0.iter().filter(|(path, _)| *path != SUMS && *path != PIN) {
            match listed.remove(path.as_str()) {
                None => errors.push(Report::failed(path, format!("it is not listed in {SUMS}"))),
                Some(hex) if sha256(bytes) != format!("sha256:{hex}") => {
                    errors.push(Report::failed(
                        path,
                        format!("it does not match its checksum in {SUMS}"),
                    ));
                }
                Some(_) => {}
            }
        }
        errors.extend(
            listed.keys().map(|path| {
                Report::failed(path, format!("it is listed in {SUMS}, but is missing"))
            }),
        );
        errors
    }

    fn cases(&self, folder: &str, errors: &mut Vec<Report>) -> Option<Cases> {
        let [manifest_path, cases_path] =
            ["manifest.json", "cases.json.gz"].map(|name| format!("{folder}{name}"));
        let manifest = self.parse(&manifest_path, Manifest::parse, errors)?;
        if folder != EXTRA {
            errors.extend(
                manifest.errors().iter().map(|error| Report::failed(&manifest_path, error)),
            );
        }
        let cases = self.parse(&cases_path, Cases::parse, errors)?;
        errors.extend(
            manifest.errors_in(&cases).iter().map(|error| Report::failed(&cases_path, error)),
        );
        Some(cases)
    }

    fn parse<T>(
        &self,
        path: &str,
        parse: impl FnOnce(&[u8]) -> Result<T>,
        errors: &mut Vec<Report>,
    ) -> Option<T> {
        let parsed = self.0.get(path).context("it is missing").and_then(|bytes| parse(bytes));
        parsed.map_err(|error| errors.push(Report::failed(path, format!("{error:#}")))).ok()
    }
}
