//! Signs closure descriptors for a profile and tools that have no real files behind them.

use ed25519_dalek::{Signer, SigningKey};
use serde_json::{Value, json};

use super::at;

/// A key that signs closure descriptors.
pub struct Publisher {
    key: SigningKey,
}

impl Publisher {
    /// Returns a publisher that signs with this key.
    pub fn new(key: SigningKey) -> Self {
        Self { key }
    }

    /// Returns a closure policy that allows only this publisher.
    pub fn policy(&self) -> Value {
        json!({"apiVersion": "celln.dev/closure-policy-v1", "publishers": [self.public_key()], "revoked": []})
    }

    /// Returns the descriptor of a profile with these tools in this order. The profile and each tool are given as a
    /// `spec`, whose `publisherKey` and `closure` are set to match.
    pub fn compose(&self, profile: &mut Value, tools: &mut [Value]) -> String {
        let texts: Vec<_> =
            [&*profile].into_iter().chain(&*tools).map(|spec| self.descriptor(spec, &[])).collect();
        let whole = self.descriptor(profile, &texts);
        let specs = [profile].into_iter().chain(tools);
        for (spec, text) in specs.zip([&whole].into_iter().chain(texts.iter().skip(1))) {
            if let Some(fields) = spec.as_object_mut() {
                fields.insert("publisherKey".into(), self.public_key().into());
                fields.insert("closure".into(), json!({"hash": blake3(text)}));
            }
        }
        whole
    }

    /// Returns the descriptor of a spec's executable, which is composed of `sources` if there are any.
    pub fn descriptor(&self, spec: &Value, sources: &[String]) -> String {
        let version =
            if sources.is_empty() { "celln.dev/closure-v1" } else { "celln.dev/closure-v2" };
        let path = at(spec, "/entryPoint");
        let hash = at(spec, "/executable/hash");
        let sources: Vec<_> = sources
            .iter()
            .map(|text| format!(r#"{{"hash":"{}","descriptor":{}}}"#, blake3(text), json!(text)))
            .collect();
        let sources = if sources.is_empty() {
            String::new()
        } else {
            format!(r#","sources":[{}]"#, sources.join(","))
        };
        // The signature covers the fields in this order.
        let closure = format!(
            r#"{{"apiVersion":"{version}","toolfs":"{}","entrypoint":{path},"interpreter":false,"members":{{{path}:{{"hash":{hash},"dependencies":[]}}}}{sources}}}"#,
            blake3(&path.to_string())
        );
        let signature =
            hex::encode(self.key.sign(format!("{version}\0{closure}").as_bytes()).to_bytes());
        format!(
            r#"{{"closure":{closure},"publisher":"{}","signature":"{signature}"}}"#,
            self.public_key()
        )
    }

    fn public_key(&self) -> String {
        hex::encode(self.key.verifying_key())
    }
}

/// Returns `blake3:` and the hex digest of the text.
pub fn blake3(text: &str) -> String {
    format!("blake3:{}", blake3::hash(text.as_bytes()))
}

/// Returns the name of the file in which the example executor looks for the descriptor with this hash.
pub fn file_name(hash: &str) -> String {
    format!("{}.json", hash.trim_start_matches("blake3:"))
}
