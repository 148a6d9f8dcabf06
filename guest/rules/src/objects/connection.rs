//! Reads the ModelConnection, which names a provider's endpoint, its models and the Secret that holds its key.

use std::ops::RangeInclusive;

use bumpalo::Bump;

use super::origin::Origin;
use super::{Spec, parameters};
use crate::api::Protocol;
use crate::digest;
use crate::field_error::{
    Checked, FieldErrors, absent, between, flag, items, matches, other_than, present, repeated,
    repeats,
};
use crate::json::{Fields, Member, Texts, Value};
use crate::pattern::{MODEL_NAME, SECRET_KEY, SHORT_NAME, SUBDOMAIN};

pub const REQUEST_TOKENS: RangeInclusive<i64> = 256..=4096;
pub const DEFAULT_REQUEST_TOKENS: i64 = 512;

pub struct Connection<'a> {
    pub provider: &'a str,
    pub protocol: &'a str,
    pub endpoint: &'a str,
    pub credential_profile: &'a str,
    pub secret_ref: &'a str,
    secret_key: &'a str,
    pub models: Texts<'a>,
    pub disabled: bool,
    pub allow_insecure: bool,
    pub parameters: Option<&'a [Member<'a>]>,
    max_output_tokens: i64,
}

impl<'a> Spec<'a> for Connection<'a> {
    fn read(spec: &mut Fields<'a, '_>) -> Self {
        Self {
            provider: spec.text("provider"),
            protocol: spec.text("protocol"),
            endpoint: spec.text("endpoint"),
            credential_profile: spec.text("credentialProfile"),
            secret_ref: spec.text("secretRef"),
            secret_key: spec.text("secretKey"),
            models: spec.texts("models"),
            disabled: spec.flag("disabled"),
            allow_insecure: spec.flag("allowInsecure"),
            parameters: spec.nullable("parameters", Fields::members),
            max_output_tokens: spec.integer("maxOutputTokens"),
        }
    }
}

impl<'a> Connection<'a> {
    /// Returns the errors in the spec, except for those in the endpoint, which [`Origin::of`] finds.
    pub fn errors(&self) -> FieldErrors {
        let mut errors = FieldErrors::default();
        provider_checks(self.provider, self.protocol)
            .into_iter()
            .for_each(|checked| errors.add(checked));
        errors.add(absent("/credentialProfile", !self.credential_profile.is_empty()));
        errors.add(items("/models", self.models.len(), 1..=128));
        for (index, model) in self.models.iter().enumerate() {
            errors.add(matches(format_args!("/models/{index}"), model, MODEL_NAME));
        }
        for (index, model) in repeats(self.models.iter()) {
            errors.add(Err(repeated(format_args!("/models/{index}"), model)));
        }
        if self.uses_secret() {
            errors.add(matches("/secretRef", self.secret_ref, SUBDOMAIN));
        }
        if !self.secret_key.is_empty() {
            errors.add(matches("/secretKey", self.secret_key, SECRET_KEY));
            errors.add(present("/secretRef", self.uses_secret()));
        }
        errors.add(between("/maxOutputTokens", self.request_tokens(), REQUEST_TOKENS));
        if let Some(parameters) = self.parameters {
            errors.add_under("/parameters", &parameters::errors(parameters));
        }
        errors
    }

    pub fn check_plain_http(&self, origin: &Origin) -> Checked {
        flag("/spec/allowInsecure", self.allow_insecure || origin.is_https, true)
    }

    /// Checks that an explicit HTTPS port comes with `allowInsecure`. The contract requires that even for port 443.
    pub fn check_https_port(&self, origin: &Origin) -> Checked {
        let has_port = origin.is_https && origin.port.is_some();
        flag("/spec/allowInsecure", self.allow_insecure || !has_port, true)
    }

    pub fn uses_secret(&self) -> bool {
        !self.secret_ref.is_empty()
    }

    pub fn auth(&self) -> &'static str {
        if self.uses_secret() { "secret" } else { "none" }
    }

    pub fn secret_key(&self) -> &'a str {
        match Protocol::named("", self.protocol) {
            Ok(protocol) if self.secret_key.is_empty() => protocol.definition().secret_key,
            _ => self.secret_key,
        }
    }

    /// Returns the most output tokens that one request may ask for.
    pub fn request_tokens(&self) -> i64 {
        if self.max_output_tokens == 0 { DEFAULT_REQUEST_TOKENS } else { self.max_output_tokens }
    }

    /// Returns the digest that the gateway recomputes from the live object. `parameters` is digested as a string,
    /// because it may hold fractions, which canonical JSON cannot.
    pub fn spec_digest(&self) -> String {
        let parameters = self.parameters.map(|members| Value::Object(members).go_text());
        let members = self.written_members(parameters.as_deref().into());
        digest::sha256(&Value::object(&Bump::new(), members).compact())
    }

    /// Returns the digest that Sympozium writes into a run's `connectionRevision`. The members are digested in the
    /// order that Go writes them.
    pub fn revision(&self, uid: &str) -> String {
        let spec: Vec<_> =
            self.written_members(self.parameters.map(Value::Object).into()).collect();
        let revision = [("UID", uid.into()), ("Spec", Value::Object(&spec))];
        digest::sha256(&Value::Object(&revision).go_text())
    }

    /// Returns the members of the spec, without those that are absent, an empty string, false or 0.
    fn written_members<'s>(&'s self, parameters: Value<'s>) -> impl Iterator<Item = Member<'s>> {
        let members: [Member<'s>; 11] = [
            ("provider", self.provider.into()),
            ("protocol", self.protocol.into()),
            ("endpoint", self.endpoint.into()),
            ("credentialProfile", self.credential_profile.into()),
            ("secretRef", self.secret_ref.into()),
            ("secretKey", self.secret_key.into()),
            ("models", self.models.into()),
            ("disabled", Value::Bool(self.disabled)),
            ("allowInsecure", Value::Bool(self.allow_insecure)),
            ("parameters", parameters),
            ("maxOutputTokens", self.max_output_tokens.into()),
        ];
        members.into_iter().filter(|(_, value)| {
            !matches!(
                value,
                Value::Null | Value::String("") | Value::Bool(false) | Value::Integer(0)
            )
        })
    }
}

pub fn provider_checks(provider: &str, protocol: &str) -> [Checked; 3] {
    [
        matches("/provider", provider, SHORT_NAME),
        // A verifier reads this provider as "no model".
        other_than("/provider", provider, "none"),
        Protocol::named("/protocol", protocol).map(drop),
    ]
}
