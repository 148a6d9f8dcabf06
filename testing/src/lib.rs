//! Holds what the tests and the benchmark share. This crate knows only JSON, so it suits the natively linked guest as
//! well as the component.

pub mod mutation;
mod property;
pub mod table;
mod world;

use std::fs;
use std::io::Read;
use std::path::{Path, PathBuf};

use serde_json::Value;

pub use property::check;
pub use world::{NOW, World};

pub fn repository(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("..").join(path)
}

/// Returns the path of data from outside the project, in a folder beside the checkout. Only ignored tests read it.
pub fn outside(path: &str) -> PathBuf {
    let path = repository("../shared").join(path);
    assert!(path.exists(), "{} is missing: see CONTRIBUTING.md", path.display());
    path
}

/// Reads a `.json` or `.json.gz` file.
pub fn read_json(path: impl AsRef<Path>) -> Value {
    let path = path.as_ref();
    let mut bytes = fs::read(path).unwrap_or_else(|error| panic!("{}: {error}", path.display()));
    if path.extension().is_some_and(|extension| extension == "gz") {
        let packed = std::mem::take(&mut bytes);
        flate2::read::GzDecoder::new(&packed[..]).read_to_end(&mut bytes).expect("gzip");
    }
    serde_json::from_slice(&bytes).expect("JSON")
}

/// Returns each vector of a cases file, with the text of its decision.
pub fn vectors(cases: &Value) -> impl Iterator<Item = (&Value, &str)> {
    items(&cases["vectors"]).map(|vector| {
        (vector, text(&cases["decisions"][text(&vector["decisionRef"])]["canonical"]))
    })
}

pub fn items(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}

pub fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_else(|| panic!("{value} is not a string"))
}

/// Returns the JSON Pointer of every value below the root.
pub fn paths(value: &Value) -> Vec<String> {
    let children: Vec<_> = match value {
        Value::Object(members) => {
            members.iter().map(|(name, child)| (name.replace('/', "~1"), child)).collect()
        }
        _ => items(value).enumerate().map(|(index, child)| (index.to_string(), child)).collect(),
    };
    let below = |(step, child): (String, _)| {
        [String::new()].into_iter().chain(paths(child)).map(move |rest| format!("/{step}{rest}"))
    };
    children.into_iter().flat_map(below).collect()
}

/// Tells whether `actual` matches every member of `expected`. Other members are ignored, and lists must match item by
/// item.
pub fn is_subset(expected: &Value, actual: &Value) -> bool {
    match (expected, actual) {
        (Value::Object(members), _) => members
            .iter()
            .all(|(name, value)| actual.get(name).is_some_and(|actual| is_subset(value, actual))),
        (Value::Array(expected), Value::Array(actual)) => {
            expected.len() == actual.len()
                && expected.iter().zip(actual).all(|(expected, actual)| is_subset(expected, actual))
        }
        _ => expected == actual,
    }
}
