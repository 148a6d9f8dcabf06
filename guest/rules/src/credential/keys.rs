//! The trusted public keys.

use bumpalo::Bump;
use ed25519_dalek::{Signature, VerifyingKey};

use super::{ALGORITHM, jws};
use crate::api::{Check, Failure, Form, PublicKey, Reason};
use crate::flaw::{
    Checked, Flaw, Verdict, any_of, bytes, equal, items, matches, repeated, repeats,
};
use crate::json::{Fields, Parser, Reading, Shape};
use crate::pattern::SHORT_NAME;

pub fn check_keys(json: &[u8]) -> Result<Vec<PublicKey>, Failure> {
    let public = |key: Key| PublicKey { kid: key.kid, bytes: key.point.to_bytes().into() };
    Ok(KeySet::parse(json)?.keys.into_iter().map(public).collect())
}

pub struct KeySet {
    json: Vec<u8>,
    keys: Vec<Key>,
}

impl KeySet {
    pub fn parse(json: &[u8]) -> Result<Self, Failure> {
        let keys = read_keys(json).or_refuse(Check::KeySet, Reason::CredKeyUnavailable)?;
        Ok(Self { json: json.into(), keys })
    }

    pub fn is_from(&self, json: &[u8]) -> bool {
        self.json == json
    }

    pub fn find(&self, kid: &str) -> Result<&Key, Flaw> {
        let known = || any_of(self.keys.iter().map(|key| key.kid.as_str()));
        (self.keys.iter().find(|key| key.kid == kid))
            .ok_or_else(|| Flaw::new("/kid", known(), Some(kid)))
    }
}

pub struct Key {
    kid: String,
    point: VerifyingKey,
}

impl Key {
    pub fn check_signature(&self, message: &[u8], signature: &[u8]) -> Checked {
        Signature::from_slice(signature)
            .and_then(|signature| self.point.verify_strict(message, &signature))
            .map_err(|_| Flaw::unshown("", Form::Signature))
    }
}

fn read_keys(json: &[u8]) -> Result<Vec<Key>, Flaw> {
    bytes("", json.len(), 0..=65_536)?;
    let arena = Bump::new();
    let document = Parser::new(&arena).strict(json)?;
    let reading = Reading::of(document.value, Shape::Exact, |set| set.objects("keys", Jwk::read));
    // This may be a private key file given by mistake, so no value of a wrong type is shown.
    let jwks = reading.finish().map_err(|flaw| Flaw { found: None, ..flaw })?;
    items("/keys", jwks.len(), 1..=64)?;
    if let Some((index, kid)) = repeats(jwks.iter().map(|jwk| jwk.kid)).first() {
        return Err(repeated(format_args!("/keys/{index}/kid"), kid));
    }
    let key = |(index, jwk): (_, &Jwk<'_>)| {
        jwk.to_key().map_err(|flaw| flaw.under(format_args!("/keys/{index}")))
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

    fn to_key(&self) -> Result<Key, Flaw> {
        equal("/kty", self.kty, "OKP")?;
        equal("/crv", self.crv, "Ed25519")?;
        equal("/alg", self.alg, ALGORITHM)?;
        equal("/use", self.usage, "sig")?;
        matches("/kid", self.kid, SHORT_NAME)?;
        let point = jws::decode(self.x.as_bytes())
            .and_then(|bytes| VerifyingKey::try_from(bytes.as_slice()).ok())
            .ok_or_else(|| Flaw::unshown("/x", Form::PublicKey))?;
        Ok(Key { kid: self.kid.into(), point })
    }
}
