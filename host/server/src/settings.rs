//! Reads a configuration file, in JSON or YAML, into a service's settings.
//!
//! Each service declares its settings as one struct. The struct's comments become the descriptions in its JSON
//! Schema and in the manual's reference, so write them for an operator.

use std::path::Path;

use anyhow::{Result, anyhow, bail, ensure};
use celln_authz::{Component, Dialect};
use celln_authz_manifests::Sources;
use schemars::JsonSchema;
use schemars::generate::SchemaSettings;
use serde::de::{DeserializeOwned, Error};
use serde::{Deserialize, Deserializer, Serialize};
use serde_json::{Map, Value};

/// Reads a whole configuration.
///
/// # Errors
/// The file cannot be read as a map, or a key is unknown, missing or has an invalid value.
pub fn read<T: DeserializeOwned + JsonSchema>(file: &Path) -> Result<T> {
    let written = read_map(file)?;
    let schema = schema::<T>();
    let properties = schema.get("properties").and_then(Value::as_object);
    let known = Vec::from_iter(properties.into_iter().flat_map(Map::keys));
    if let Some(key) = written.keys().find(|key| !known.contains(key)) {
        let is_near = |known: &&&String| {
            strsim::damerau_levenshtein(&known.to_lowercase(), &key.to_lowercase()) <= 2
        };
        match known.iter().find(is_near) {
            Some(near) => bail!("`{key}` is not a setting. Did you mean `{near}`?"),
            None => bail!(
                "`{key}` is not a setting. The settings are {}",
                Vec::from_iter(known.iter().map(|key| key.as_str())).join(", ")
            ),
        }
    }
    Ok(naming_the_key(Value::Object(written))?)
}

/// Reads only some keys of a service's configuration, for a command that works beside the service.
///
/// # Errors
/// The file cannot be read as a map, or one of `T`'s keys is missing or has an invalid value.
pub fn read_part<T: DeserializeOwned>(file: &Path) -> Result<T> {
    Ok(naming_the_key(Value::Object(read_map(file)?))?)
}

/// Returns the JSON Schema of a service's settings.
pub fn schema<T: JsonSchema>() -> Value {
    let generator = SchemaSettings::draft07()
        .with(|settings| settings.inline_subschemas = true)
        .into_generator();
    let mut schema = generator.into_root_schema_for::<T>();
    schema.insert("additionalProperties".into(), false.into());
    schema.to_value()
}

/// Deserializes a value, and starts any error with the key that caused it. Serde loses the key inside a flattened
/// struct, so each flattened field must use this function too.
///
/// # Errors
/// A key is missing or has an invalid value.
pub fn naming_the_key<'de, D: Deserializer<'de>, T: Deserialize<'de>>(
    input: D,
) -> Result<T, D::Error> {
    serde_path_to_error::deserialize(input).map_err(|error| {
        let message = error.inner().to_string();
        D::Error::custom(
            match (error.path().iter().next(), message.strip_prefix("missing field ")) {
                (Some(key), _) => format!("`{key}` is not valid: {message}"),
                (None, Some(key)) => format!("{key} is required"),
                (None, None) => message,
            },
        )
    })
}

/// Reads the file as a map. A relative path in it starts from the file's own folder, and an empty path is dropped.
fn read_map(file: &Path) -> Result<Map<String, Value>> {
    ensure!(!file.is_dir(), "`{}` is a folder, not a configuration file", file.display());
    let Value::Object(mut written) = Sources::read(&[file])?.document()? else {
        bail!("`{}` is not a map of settings", file.display())
    };
    let is_path = |key: &str| key.ends_with("File") || key.ends_with("Dir") || key == "kubeconfig";
    written.retain(|key, value| !is_path(key) || !(value.is_null() || value == ""));
    for (key, value) in written.iter_mut().filter(|(key, _)| is_path(key)) {
        if let Value::String(path) = value {
            let full = file.parent().unwrap_or(file).join(&path).into_os_string().into_string();
            *path = full.map_err(|_| anyhow!("`{key}`: the path is not valid UTF-8"))?;
        }
    }
    Ok(written)
}

/// A whole number that is at least 1.
#[derive(Clone, Copy, Deserialize, Serialize, JsonSchema)]
#[serde(try_from = "u32")]
#[schemars(extend("minimum" = 1))]
pub struct Positive(u32);

impl Positive {
    /// Gives a default to serde, as in `#[serde(default = "Positive::of::<60>")]`.
    pub fn of<const NUMBER: u32>() -> Self {
        Self(NUMBER)
    }

    /// Returns the number as a count or a size.
    pub fn count(self) -> usize {
        self.0 as usize
    }

    /// Returns the number as seconds that can be added to a Unix time.
    pub fn seconds(self) -> i64 {
        self.0.into()
    }
}

impl TryFrom<u32> for Positive {
    type Error = &'static str;

    fn try_from(number: u32) -> Result<Self, Self::Error> {
        if number > 0 { Ok(Self(number)) } else { Err("it must be at least 1") }
    }
}

/// The name of a cluster, which must not be blank.
#[derive(Deserialize, JsonSchema)]
#[serde(try_from = "String")]
pub struct ClusterId(pub String);

impl TryFrom<String> for ClusterId {
    type Error = &'static str;

    fn try_from(id: String) -> Result<Self, Self::Error> {
        if id.trim().is_empty() { Err("it is blank") } else { Ok(Self(id)) }
    }
}

/// The setting that chooses a service's dialect.
#[derive(Deserialize, JsonSchema)]
pub struct DialectSetting {
    /// Which rules to apply: `contract-v1`, or `sympozium-0.12` for a cluster whose policies have no `routes`. If it
    /// is left out, the command line's `--dialect` counts, and that is `contract-v1` by default.
    #[serde(default, deserialize_with = "parse_dialect")]
    #[schemars(with = "String", skip_serializing_if = "Option::is_none")]
    dialect: Option<Dialect>,
}

impl DialectSetting {
    /// Returns the component with the configured dialect, or with its own dialect if none is configured.
    pub fn apply(&self, component: &Component) -> Component {
        component.with_dialect(self.dialect.unwrap_or(component.dialect()))
    }
}

fn parse_dialect<'de, D: Deserializer<'de>>(input: D) -> Result<Option<Dialect>, D::Error> {
    String::deserialize(input)?.parse().map(Some).map_err(D::Error::custom)
}
