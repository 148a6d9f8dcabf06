//! Digests the WIT without its comments, so that better documentation keeps the same interface.

use sha2::{Digest, Sha256};

const WIT: &str = "../../wit/authz.wit";

fn main() -> std::io::Result<()> {
    let mut hasher = Sha256::new();
    for line in std::fs::read_to_string(WIT)?.lines() {
        let code = line.split_once("//").map_or(line, |(code, _)| code);
        code.split_whitespace().for_each(|word| hasher.update(word));
    }
    let hex: String = hasher.finalize().iter().map(|byte| format!("{byte:02x}")).collect();
    println!("cargo::rustc-env=INTERFACE_DIGEST=sha256:{hex}");
    println!("cargo::rerun-if-changed={WIT}");
    Ok(())
}
