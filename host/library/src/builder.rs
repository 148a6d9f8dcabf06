//! Chooses, checks and compiles the component's bytes.

use std::borrow::Cow;
use std::path::PathBuf;

use wasmtime::component::Linker;
use wasmtime::{Config, Engine};

use crate::bindings::AuthzPre;
use crate::pool::{Limits, Pool};
use crate::{Component, Dialect, LoadError, sha256};

const BUNDLED: &[u8] = include_bytes!("../component.wasm");

/// Settings for loading a [`Component`].
///
/// ```
/// # use celln_authz::{Component, LoadError};
/// let other = format!("sha256:{}", "0".repeat(64));
/// let loaded = Component::builder().pin(other).build();
/// assert!(matches!(loaded, Err(LoadError::NotPinned { .. })));
/// ```
#[must_use]
pub struct Builder {
    bytes: Cow<'static, [u8]>,
    pins: Vec<String>,
    cache_dir: Option<PathBuf>,
    limits: Limits,
    dialect: Dialect,
}

impl Builder {
    pub(crate) fn new() -> Self {
        Self {
            bytes: BUNDLED.into(),
            pins: Vec::new(),
            cache_dir: None,
            limits: Limits::default(),
            dialect: Dialect::ContractV1,
        }
    }

    /// Loads these bytes in place of the ones in this crate.
    pub fn bytes(self, bytes: Vec<u8>) -> Self {
        Self { bytes: bytes.into(), ..self }
    }

    /// Allows the component with this digest, which is `sha256:` and 64 lower-case hex digits. Once any digest is
    /// pinned, [`Self::build`] loads no other component. Pin both the old and the new digest during a rollout.
    pub fn pin(mut self, digest: impl Into<String>) -> Self {
        self.pins.push(digest.into());
        self
    }

    /// Chooses the rules for resolving and admitting. The default is [`Dialect::ContractV1`]. A dialect
    /// is an argument of each call, so it does not change the component's digest.
    pub fn dialect(self, dialect: Dialect) -> Self {
        Self { dialect, ..self }
    }

    /// Keeps compiled code in this folder, so that later loads are quick. This works only on Unix.
    ///
    /// The folder is used only if the current user owns it and nobody else can write to it. If the cache is missing
    /// or damaged, the component is compiled again.
    pub fn cache_dir(self, folder: impl Into<PathBuf>) -> Self {
        Self { cache_dir: Some(folder.into()), ..self }
    }

    /// Limits the fuel of one call. One unit of fuel is roughly one WebAssembly instruction. By default the fuel
    /// grows with the size of the input, and is enough for the worst input within the interface's limits.
    pub fn max_fuel(mut self, fuel: u64) -> Self {
        self.limits.fuel = fuel;
        self
    }

    /// Limits the memory of one instance, in bytes. The default of 2 GiB is enough for the largest cluster. A service
    /// that only verifies is safe with 64 MiB.
    pub fn max_memory(mut self, bytes: usize) -> Self {
        self.limits.memory = bytes;
        self
    }

    /// Checks the component against the pins, compiles it, and starts one instance.
    ///
    /// # Errors
    /// - [`LoadError::MalformedPin`]: a pin is not a SHA-256 digest.
    /// - [`LoadError::NotPinned`]: there are pins, and the component's digest is not among them.
    /// - [`LoadError::Imports`]: the component imports something.
    /// - [`LoadError::Invalid`]: the bytes do not compile, have another interface, or cannot start within the limits.
    pub fn build(self) -> Result<Component, LoadError> {
        let digest = sha256(&self.bytes);
        self.check_pins(&digest)?;
        let invalid = |error: wasmtime::Error| LoadError::Invalid(format!("{error:#}"));
        let engine = Engine::new(Config::new().consume_fuel(true).wasm_backtrace_max_frames(None))
            .map_err(invalid)?;
        let compiled = self.compile(&engine, &digest).map_err(invalid)?;

        let imports: Vec<_> =
            compiled.component_type().imports(&engine).map(|(name, _)| name.to_owned()).collect();
        if !imports.is_empty() {
            return Err(LoadError::Imports(imports));
        }
        let linked = Linker::new(&engine)
            .instantiate_pre(&compiled)
            .and_then(AuthzPre::new)
            .map_err(invalid)?;
        let pool = Pool::new(linked, self.limits).map_err(invalid)?;
        Ok(Component::from_parts(self.bytes, digest, pool).with_dialect(self.dialect))
    }

    fn check_pins(&self, digest: &str) -> Result<(), LoadError> {
        let is_hex = |hex: &str| {
            hex.len() == 64 && hex.bytes().all(|byte| matches!(byte, b'0'..=b'9' | b'a'..=b'f'))
        };
        if let Some(pin) =
            self.pins.iter().find(|pin| !pin.strip_prefix("sha256:").is_some_and(is_hex))
        {
            return Err(LoadError::MalformedPin(pin.clone()));
        }
        if self.pins.is_empty() || self.pins.iter().any(|pin| pin == digest) {
            return Ok(());
        }
        Err(LoadError::NotPinned { digest: digest.into(), pins: self.pins.clone() })
    }

    fn compile(
        &self,
        engine: &Engine,
        digest: &str,
    ) -> wasmtime::Result<wasmtime::component::Component> {
        let compile = || wasmtime::component::Component::from_binary(engine, &self.bytes);
        match &self.cache_dir {
            #[cfg(unix)]
            Some(folder) => crate::cache::load_or_compile(folder, engine, digest, compile),
            _ => compile(),
        }
    }
}
