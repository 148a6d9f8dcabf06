//! Searches a provider's answer for a secret. The host does this, because the component never sees a key.

use std::fmt;

use serde::de::{self, DeserializeSeed, MapAccess, SeqAccess, Visitor};

/// Keys that servers tell their users to send when they need none: Ollama's, vLLM's, llama.cpp's and
/// LM Studio's. They are no secret, and answers hold some of them as ordinary words.
const PLACEHOLDER_KEYS: [&str; 7] =
    ["ollama", "EMPTY", "no-key", "sk-no-key-required", "lm-studio", "lmstudio", "not-needed"];

/// Returns whether any decoded string or member name in this JSON holds the credential or the key. Text that cannot be
/// parsed counts as holding them.
pub fn echoes_secret(json: &[u8], credential: &str, key: Option<&str>) -> bool {
    let key = key.filter(|key| !PLACEHOLDER_KEYS.contains(key));
    let search = Search { credential, key };
    search.deserialize(&mut serde_json::Deserializer::from_slice(json)).is_err()
}

/// A visitor that reads any JSON, and fails at the first string that holds a secret.
#[derive(Clone, Copy)]
struct Search<'a> {
    credential: &'a str,
    key: Option<&'a str>,
}

impl<'de> DeserializeSeed<'de> for Search<'_> {
    type Value = ();

    fn deserialize<D: de::Deserializer<'de>>(self, reader: D) -> Result<(), D::Error> {
        reader.deserialize_any(self)
    }
}

macro_rules! ignore {
    ($($visit:ident($($type:ty)?)),*) => {
        $(fn $visit<E>(self $(, _: $type)?) -> Result<(), E> {
            Ok(())
        })*
    };
}

impl<'de> Visitor<'de> for Search<'_> {
    type Value = ();

    fn expecting(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str("JSON")
    }

    ignore!(visit_unit(), visit_bool(bool), visit_i64(i64), visit_u64(u64), visit_f64(f64));

    fn visit_str<E: de::Error>(self, text: &str) -> Result<(), E> {
        if text.contains(self.credential) || self.key.is_some_and(|key| text.contains(key)) {
            return Err(E::custom("a secret is echoed"));
        }
        Ok(())
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut list: A) -> Result<(), A::Error> {
        while list.next_element_seed(self)?.is_some() {}
        Ok(())
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<(), A::Error> {
        while map.next_entry_seed(self, self)?.is_some() {}
        Ok(())
    }
}
