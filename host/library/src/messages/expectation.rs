//! Describes in words what a value should have been.

use std::fmt;

use super::quoted;
use crate::{Bounds, Expectation, Form};

const MAX_LISTED: usize = 8;

impl Expectation {
    /// Says that a field does not meet this expectation, as in ``"`a` is `x`, but must be `y`"``.
    pub(super) fn unmet(&self, field: &str, found: Option<&str>) -> String {
        match (self, found) {
            (Self::Form(Form::Present), None) => format!("{field} is missing"),
            (Self::Form(Form::Absent), None) => format!("{field} must be left out"),
            (Self::Form(Form::KnownName), _) => format!("{field} is not a known key"),
            (Self::Form(Form::HarmlessName), _) => {
                format!("{field} is not a member that is known to be harmless")
            }
            (Self::Form(Form::Distinct), Some(name)) => format!("{field} repeats {}", quoted(name)),
            (Self::Form(Form::Json), Some(position)) => {
                format!("{field} is not strict JSON at {position}")
            }
            (Self::OtherThan(barred), _) => format!("{field} may not be {}", quoted(barred)),
            (Self::Bytes(Bounds { min: 0, max }), Some(count)) => {
                format!("{field} has {count} bytes, but may have at most {max}")
            }
            (Self::Items(Bounds { min: 0, max }), Some(count)) => {
                format!("{field} has {count} items, but may have at most {max}")
            }
            (Self::Bytes(bounds), Some(count)) => {
                format!("{field} has {count} bytes, but must have {bounds}")
            }
            (Self::Characters(bounds), Some(count)) => {
                format!("{field} has {count} characters, but must have {bounds}")
            }
            (Self::Items(bounds), Some(count)) => {
                format!("{field} has {count} items, but must have {bounds}")
            }
            // In a manifest, an absent number is 0 and an absent string is empty.
            (Self::Between(_) | Self::AtLeast(_), Some("0")) => {
                format!("{field} is 0 or not set, but must be {self}")
            }
            (Self::OneOf(_) | Self::Form(_), Some("")) => {
                format!("{field} is empty or not set, but must be {self}")
            }
            (Self::Between(_) | Self::AtLeast(_) | Self::AtMost(_), Some(number)) => {
                format!("{field} is {number}, but must be {self}")
            }
            (_, Some(value)) => format!("{field} is {}, but must be {self}", quoted(value)),
            (_, None) => format!("{field} must be {self}"),
        }
    }

    /// Lists the allowed values with "and", to complete a sentence such as "it allows `a` and `b`".
    pub(super) fn listing(&self) -> String {
        match self {
            Self::OneOf(values) => join(values, "and"),
            other => other.to_string(),
        }
    }
}

/// Writes the words that complete the sentence "it must be …".
impl fmt::Display for Expectation {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::OneOf(values) => out.write_str(&join(values, "or")),
            Self::OtherThan(value) => write!(out, "anything but {}", quoted(value)),
            Self::Between(bounds) => write!(out, "{bounds}"),
            Self::AtLeast(min) => write!(out, "at least {min}"),
            Self::AtMost(max) => write!(out, "at most {max}"),
            Self::Bytes(bounds) => write!(out, "{bounds} bytes"),
            Self::Characters(bounds) => write!(out, "{bounds} characters"),
            Self::Items(bounds) => write!(out, "{bounds} items"),
            Self::Form(form) => out.write_str(describe(*form)),
        }
    }
}

impl fmt::Display for Bounds {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { min, max } = self;
        if min == max { write!(out, "exactly {min}") } else { write!(out, "{min} to {max}") }
    }
}

fn join(values: &[String], conjunction: &str) -> String {
    let mut words: Vec<_> = values.iter().take(MAX_LISTED).map(|value| quoted(value)).collect();
    if values.len() > MAX_LISTED {
        words.push("more".into());
    }
    match words.split_last() {
        None => "nothing".into(),
        Some((only, [])) => only.clone(),
        Some((last, others)) => format!("{} {conjunction} {last}", others.join(", ")),
    }
}

fn describe(form: Form) -> &'static str {
    match form {
        Form::Present => "set",
        Form::Absent => "left out",
        Form::KnownName => "a known key",
        Form::Distinct => "unique",
        Form::JsonObject => "an object",
        Form::JsonArray => "a list",
        Form::JsonString => "a string",
        Form::JsonInteger => "a whole number",
        Form::JsonBoolean => "true or false",
        Form::Utf8 => "UTF-8 with no byte order mark",
        Form::Json => "one JSON value",
        Form::SafeInteger => {
            "an integer within 2^53 - 1, written with no fraction, exponent or `-0`"
        }
        Form::Shallow => "nested less deeply",
        Form::Base64url => "base64url, not empty and with no padding or white space",
        Form::PublicKey => "a 32-byte Ed25519 public key in base64url; only Ed25519 is accepted",
        Form::Signature => "signed by the key that its `kid` names",
        Form::ShortName => "1 to 64 letters, digits, `_` or `-`",
        Form::Sha256 => "`sha256:` and 64 lower-case hex digits",
        Form::Blake3 => "`blake3:` and 64 lower-case hex digits",
        Form::PublisherKey => "64 lower-case hex digits",
        Form::EntryPoint => "an absolute path of at most 256 bytes, such as `/bin/tool`",
        Form::ObjectName => "a Kubernetes name: lower-case letters, digits, `-` and `.`",
        Form::LabelKey => "a label key, such as `tier` or `example.com/tier`",
        Form::LabelValue => {
            "a label value: up to 63 letters, digits, `_`, `.` or `-`, with a letter or digit at each end"
        }
        Form::HostName => "a lower-case host name with a dot, and no scheme, port or pattern",
        Form::OriginPattern => {
            "`host` or `*.host` in lower case, with an optional `:port` and no scheme"
        }
        Form::Endpoint => {
            "an HTTP(S) URL of at most 2048 bytes with a host and a path, and no user, query or fragment"
        }
        Form::ModelName => "1 to 128 bytes with no outer white space or line break",
        Form::SecretKey => "a key of a Secret, such as `OPENAI_API_KEY`",
        Form::ParameterName => "a lower-case name that the gateway does not set itself",
        Form::ParameterValue => {
            "a boolean, a number, a string of at most 256 bytes, or a list of up to 8 of those"
        }
        Form::Duration => "a duration such as `90s`, `1m30s` or `1.5h`",
        Form::ToolList => "a JSON list of 1 to 24 `{name, revision}`",
        Form::Text => "a string with more than white space",
        Form::PublicAddress => "a public address, or a private one of a listed origin",
        Form::PrivateAddress => "a private address of a listed origin, for plain HTTP",
        Form::Origin => "`scheme://host[:port]`, in lower case and with no path",
        Form::Trusted => "allowed by the closure policy",
        Form::Unchanged => "as it was",
        Form::JsonScalar => "a string, a number or a boolean",
        Form::HarmlessName => "a member that is known to be harmless",
        Form::InlineMedia => "inline media in base64, and nothing for the provider to fetch",
        Form::LocalReference => "a reference within the schema, starting with `#`",
        Form::ExactNumber => {
            "a number within 2^53 - 1 of zero, since hashing would alter a larger one"
        }
        Form::HeaderValue => {
            "set to text that an HTTP header can carry: one line of printable ASCII"
        }
        Form::AddressRange => "an address and a prefix length, such as `34.118.224.0/20`",
        Form::Money => {
            "a plain decimal such as \"0.15\", with at most 6 decimals in a limit and 9 in a price"
        }
        Form::Currency => "three capital letters, such as `USD`",
        Form::NoNul => "free of NUL characters",
    }
}
