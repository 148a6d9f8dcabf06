//! The folder that `init` writes.

macro_rules! files {
    ($($path:literal),* $(,)?) => { [$(($path, include_str!(concat!("../starter/", $path)))),*] };
}

/// The path and the text of each file in the folder.
pub const FILES: [(&str, &str); 9] = files![
    "platform/baseline.yaml",
    "platform/catalogue.yaml",
    "platform/quotas.yaml",
    "platform/tiers.yaml",
    "teams/research.yaml",
    "teams/support.yaml",
    "tests/baseline.yaml",
    "tests/premium.yaml",
    "tests/standard.yaml",
];
