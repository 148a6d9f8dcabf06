//! Reads and caches the trusted public keys.

use std::collections::VecDeque;

use bumpalo::Bump;
use ed25519_dalek::VerifyingKey;

use super::{ALGORITHM, base64url};
use crate::api::{Check, Failure, Form, PublicKey, Reason};
use crate::compare::{same_bytes, same_text};
use crate::field_error::{
    FieldError, Verdict, any_of, bytes, equal, items, matches, repeated, repeats,
};
use crate::json::{Fields, Parser, Reading, Shape};
use crate::pattern::SHORT_NAME;

/// The number of key sets that are cached. Several verifiers, each with its own keys, may share an instance.
const MAX_KEY_SETS: usize = 8;

pub fn check_keys(json: &[u8]) -> Result<Vec<PublicKey>, Failure> {
    let public = |key: Key| PublicKey { kid: key.kid, bytes: key.point.to_bytes().into() };
    Ok(KeySet::parse(json)?.0.into_iter().map(public).collect())
}

/// The key sets that were parsed most recently, each stored with the exact bytes that it was parsed from.
#[derive(Default)]
pub struct KeySets(VecDeque<(Vec<u8>, KeySet)>);

impl KeySets {
    pub fn parsed(&mut self, json: &[u8]) -> Result<&KeySet, Failure> {
        let known = self.0.iter().position(|(known, _)| same_bytes(known, json));
        if known.is_none() {
            self.0.push_front((json.into(), KeySet::parse(json)?));
            self.0.truncate(MAX_KEY_SETS);
        }
        #[allow(clippy::indexing_slicing, reason = "The set was just found or added.")]
        Ok(&self.0[known.unwrap_or(0)].1)
    }
}

pub struct KeySet(Vec<Key>);

struct Key {
    kid: String,
    point: VerifyingKey,
}

impl KeySet {
    fn parse(json: &[u8]) -> Result<Self, Failure> {
        read_keys(json).map(Self).or_refuse(Check::KeySet, Reason::CredKeyUnavailable)
    }

    pub fn get(&self, kid: &str) -> Option<&VerifyingKey> {
        self.0.iter().find(|key| same_text(&key.kid, kid)).map(|key| &key.point)
    }

    pub fn find(&self, kid: &str) -> Result<&VerifyingKey, FieldError> {
        let known = || any_of(self.0.iter().map(|key| key.kid.as_str()));
        self.get(kid).ok_or_else(|| FieldError::new("/kid", known(), Some(kid)))
    }

    pub fn contains(&self, point: &VerifyingKey) -> bool {
        self.0.iter().any(|key| key.point == *point)
    }
}

fn read_keys(json: &[u8]) -> Result<Vec<Key>, FieldError> {
    bytes("", json.len(), 0..=65_536)?;
    let arena = Bump::new();
    let document = Parser::new(&arena).strict(json)?;
    // The type is checked first. A key of another type has other members, and an error about those would hide the
    // cause.
    let mut types = document.value.at("/keys").items().iter().map(|key| key.at("/kty").as_str());
    if let Some(index) = types.position(|kty| kty.is_some_and(|kty| kty != "OKP")) {
        return Err(FieldError::unshown(format_args!("/keys/{index}"), Form::PublicKey));
    }
    let reading = Reading::of(document.value, Shape::Exact, |set| set.objects("keys", Jwk::read));
    // This may be a private key file given by mistake, so no value of a wrong type is shown.
    let jwks = reading.finish().map_err(|field_error| FieldError { found: None, ..field_error })?;
    items("/keys", jwks.len(), 1..=64)?;
    if let Some((index, kid)) = repeats(jwks.iter().map(|jwk| jwk.kid)).first() {
        return Err(repeated(format_args!("/keys/{index}/kid"), kid));
    }
    let key = |(index, jwk): (_, &Jwk<'_>)| {
        jwk.to_key().map_err(|field_error| field_error.under(format_args!("/keys/{index}")))
    };
    jwks.iter().enumerate().map(key).collect()
}

struct Jwk<'a> {
    kty: &'a str,
    crv: &'a str,
    alg: &'a str,
    usage: &'a str,
    kid: &'a str,
    x: &'a str,
}

impl<'a> Jwk<'a> {
    fn read(fields: &mut Fields<'a, '_>) -> Self {
        let [kty, crv, alg, usage, kid, x] =
            ["kty", "crv", "alg", "use", "kid", "x"].map(|name| fields.text(name));
        Self { kty, crv, alg, usage, kid, x }
    }

    fn to_key(&self) -> Result<Key, FieldError> {
        equal("/kty", self.kty, "OKP")?;
        equal("/crv", self.crv, "Ed25519")?;
        equal("/alg", self.alg, ALGORITHM)?;
        equal("/use", self.usage, "sig")?;
        matches("/kid", self.kid, SHORT_NAME)?;
        let point = base64url::decode(self.x.as_bytes(), &Bump::new())
            .and_then(|bytes| VerifyingKey::try_from(bytes).ok())
            .ok_or_else(|| FieldError::unshown("/x", Form::PublicKey))?;
        Ok(Key { kid: self.kid.into(), point })
    }
}
