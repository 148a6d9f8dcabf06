//! Tests the textual forms that the contract writes as regular expressions.

use crate::api::Form;

#[derive(Clone, Copy)]
pub struct Pattern {
    pub form: Form,
    test: fn(&str) -> bool,
}

impl Pattern {
    pub const fn new(form: Form, test: fn(&str) -> bool) -> Self {
        Self { form, test }
    }

    pub fn admits(self, text: &str) -> bool {
        (self.test)(text)
    }
}

pub const SHA256: Pattern =
    Pattern::new(Form::Sha256, |text| text.strip_prefix("sha256:").is_some_and(is_hex_256));

pub const BLAKE3: Pattern =
    Pattern::new(Form::Blake3, |text| text.strip_prefix("blake3:").is_some_and(is_hex_256));

pub const PUBLISHER_KEY: Pattern = Pattern::new(Form::PublisherKey, is_hex_256);

pub const SHORT_NAME: Pattern =
    Pattern::new(Form::ShortName, |text| (1..=64).contains(&text.len()) && is_word(text, b"_-"));

pub const ENTRY_POINT: Pattern = Pattern::new(Form::EntryPoint, |text| {
    let is_segment =
        |part: &str| !part.is_empty() && !part.starts_with(['.', '+']) && is_word(part, b"_.+-");
    text.len() <= 256 && text.strip_prefix('/').is_some_and(|path| path.split('/').all(is_segment))
});

/// The form of the name in a `{name, revision}` reference, which is looser than a DNS subdomain.
pub const REF_NAME: Pattern = Pattern::new(Form::ObjectName, |text| {
    text.len() <= 253 && has_alphanumeric_ends(text) && is_lower_word(text, b"-.")
});

pub const SUBDOMAIN: Pattern = Pattern::new(Form::ObjectName, is_subdomain);

pub const HOST_NAME: Pattern = Pattern::new(Form::HostName, |text| {
    is_subdomain(text) && text.contains('.') && text.split('.').all(|label| label.len() <= 63)
});

pub const LABEL_KEY: Pattern = Pattern::new(Form::LabelKey, |text| match text.split_once('/') {
    Some((prefix, name)) => is_subdomain(prefix) && is_label_name(name),
    None => is_label_name(text),
});

pub const LABEL_VALUE: Pattern =
    Pattern::new(Form::LabelValue, |text| text.is_empty() || is_label_name(text));

pub const MODEL_NAME: Pattern = Pattern::new(Form::ModelName, |text| {
    (1..=128).contains(&text.len()) && text.trim() == text && !text.contains(['\0', '\r', '\n'])
});

pub const SECRET_KEY: Pattern = Pattern::new(Form::SecretKey, |text| {
    text.len() <= 253
        && text.starts_with(|first: char| first.is_ascii_alphabetic() || first == '_')
        && is_word(text, b"_.-")
});

pub fn is_dns_label(text: &str) -> bool {
    has_alphanumeric_ends(text) && is_lower_word(text, b"-")
}

/// Returns whether the text holds only ASCII letters, digits and bytes from `others`.
pub fn is_word(text: &str, others: &[u8]) -> bool {
    text.bytes().all(|byte| byte.is_ascii_alphanumeric() || others.contains(&byte))
}

pub fn is_lower_word(text: &str, others: &[u8]) -> bool {
    text.bytes().all(|byte| matches!(byte, b'a'..=b'z' | b'0'..=b'9') || others.contains(&byte))
}

fn is_subdomain(text: &str) -> bool {
    text.len() <= 253 && text.split('.').all(is_dns_label)
}

fn is_label_name(text: &str) -> bool {
    text.len() <= 63 && has_alphanumeric_ends(text) && is_word(text, b"_.-")
}

fn has_alphanumeric_ends(text: &str) -> bool {
    let bytes = text.as_bytes();
    [bytes.first(), bytes.last()].iter().all(|end| end.is_some_and(u8::is_ascii_alphanumeric))
}

fn is_hex_256(text: &str) -> bool {
    // With no early exit, this compiles to a few vector instructions.
    let is_hex = |byte: u8| byte.is_ascii_digit() | (b'a'..=b'f').contains(&byte);
    text.len() == 64 && text.bytes().fold(true, |all, byte| all & is_hex(byte))
}
