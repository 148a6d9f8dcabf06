//! Caches compiled code on disk. Whoever can write that code escapes the sandbox, so only a private folder is
//! trusted.

use std::fs::DirBuilder;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::io::{self, Read, Write};
use std::os::unix::fs::DirBuilderExt;
use std::path::Path;

use cap_std::fs::{Dir, Metadata, MetadataExt, OpenOptions, OpenOptionsExt};
use sha2::{Digest, Sha256};
use wasmtime::Engine;
use wasmtime::component::Component;

const MAX_FILE_BYTES: u64 = 256 << 20;

pub fn load_or_compile(
    folder: &Path,
    engine: &Engine,
    digest: &str,
    compile: impl FnOnce() -> wasmtime::Result<Component>,
) -> wasmtime::Result<Component> {
    let Some(cache_file) = CacheFile::open(folder, engine, digest) else { return compile() };
    if let Some(cached) = cache_file.load(engine) {
        return Ok(cached);
    }
    let compiled = compile()?;
    // A cache that cannot be written only costs time.
    let _ = cache_file.store(&compiled.serialize()?);
    Ok(compiled)
}

/// A file in the cache, which holds compiled code followed by its checksum.
struct CacheFile {
    folder: Dir,
    name: String,
}

impl CacheFile {
    fn open(folder: &Path, engine: &Engine, digest: &str) -> Option<Self> {
        DirBuilder::new().recursive(true).mode(0o700).create(folder).ok()?;
        // The handle is checked and then used, so the folder cannot be swapped in between.
        let folder = Dir::open_ambient_dir(folder, cap_std::ambient_authority()).ok()?;
        let mut compiler = DefaultHasher::new();
        engine.precompile_compatibility_hash().hash(&mut compiler);
        let name = format!("{}-{:016x}.cwasm", digest.replace(':', "-"), compiler.finish());
        is_private(&folder.dir_metadata().ok()?).then_some(Self { folder, name })
    }

    fn load(&self, engine: &Engine) -> Option<Component> {
        let metadata = self.folder.symlink_metadata(&self.name).ok()?;
        if !metadata.is_file() || !is_private(&metadata) || metadata.len() > MAX_FILE_BYTES {
            return None;
        }
        let mut bytes = Vec::with_capacity(metadata.len().try_into().ok()?);
        self.folder.open(&self.name).ok()?.read_to_end(&mut bytes).ok()?;
        let (code, checksum) = bytes.split_last_chunk::<32>()?;
        if *checksum != self.checksum(code) {
            return None;
        }
        #[allow(
            unsafe_code,
            reason = "Only this user could have written the file, and its checksum shows that it is whole."
        )]
        unsafe { Component::deserialize(engine, code) }.ok()
    }

    fn store(&self, code: &[u8]) -> io::Result<()> {
        // The file is written under another name and then renamed, so that a reader never sees half of it.
        let draft = format!("{}.{:x}", self.name, getrandom::u64().map_err(io::Error::other)?);
        let mut file = self
            .folder
            .open_with(&draft, OpenOptions::new().write(true).create_new(true).mode(0o600))?;
        (file.write_all(code))
            .and_then(|()| file.write_all(&self.checksum(code)))
            .and_then(|()| self.folder.rename(&draft, &self.folder, &self.name))
            .or_else(|_| self.folder.remove_file(&draft))
    }

    /// Hashes the code together with the file's name, so that one component's code cannot be loaded under another
    /// component's digest.
    fn checksum(&self, code: &[u8]) -> [u8; 32] {
        Sha256::new().chain_update(&self.name).chain_update(code).finalize().into()
    }
}

fn is_private(metadata: &Metadata) -> bool {
    metadata.uid() == rustix::process::geteuid().as_raw() && metadata.mode() & 0o022 == 0
}
