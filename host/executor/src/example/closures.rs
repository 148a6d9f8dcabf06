//! Signs closure descriptors for a profile and tools that have no real files behind them.

use ed25519_dalek::{Signer, SigningKey};
use serde_json::{Value, json};

pub struct Publisher {
    key: SigningKey,
}

impl Publisher {
    pub fn new(key: SigningKey) -> Self {
        Self { key }
    }

    /// A closure policy that allows this publisher alone.
    pub fn policy(&self) -> Value {
        json!({"apiVersion": "celln.dev/closure-policy-v1", "publishers": [self.public_key()], "revoked": []})
    }

    /// The descriptor of a profile with these tools in this order. Each is a `spec`, whose
    /// `publisherKey` and `closure` are set to match.
    pub fn compose(&self, profile: &mut Value, tools: &mut [Value]) -> String {
        let texts: Vec<_> =
            [&*profile].into_iter().chain(&*tools).map(|spec| self.descriptor(spec, &[])).collect();
        let whole = self.descriptor(profile, &texts);
        let specs = [profile].into_iter().chain(tools);
        for (spec, text) in specs.zip([&whole].into_iter().chain(&texts[1..])) {
            (spec["publisherKey"], spec["closure"]) =
                (self.public_key().into(), json!({"hash": blake3(text)}));
        }
        whole
    }

    /// The descriptor of a spec's executable: composed of `sources`, if there are any.
    pub fn descriptor(&self, spec: &Value, sources: &[String]) -> String {
        let version =
            if sources.is_empty() { "celln.dev/closure-v1" } else { "celln.dev/closure-v2" };
        let (path, hash) = (&spec["entryPoint"], &spec["executable"]["hash"]);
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

pub fn blake3(text: &str) -> String {
    format!("blake3:{}", blake3::hash(text.as_bytes()))
}

/// Where in its folder the example executor looks for a descriptor.
pub fn file_name(hash: &str) -> String {
    format!("{}.json", hash.trim_start_matches("blake3:"))
}
