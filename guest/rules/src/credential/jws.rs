//! Parses a compact JWS and verifies its signature. The checks from `credential-size` to `signature` are here, except
//! for `decision-size`.

use bumpalo::Bump;

use super::keys::KeySet;
use super::signatures::Signatures;
use super::{ALGORITHM, TOKEN_TYPE, base64url};
use crate::api::{Check, Expectation, Failure, Form, Reason, Unverified};
use crate::field_error::{FieldError, Verdict, bytes, equal, items};
use crate::json::{Document, Fields, Parser, Reading, Shape, Value};

pub fn inspect(credential: &[u8]) -> Result<Unverified, Failure> {
    check_size(credential)?;
    let arena = Bump::new();
    let jws = Jws::parse(credential, &arena)?;
    Ok(Unverified { header: jws.header.canonical().into(), claims: jws.claims.canonical().into() })
}

pub fn check_size(credential: &[u8]) -> Result<(), Failure> {
    bytes("", credential.len(), 1..=32_768)
        .or_refuse(Check::CredentialSize, Reason::CredSizeExceeded)
}

/// A credential that has been parsed but not verified. Its claims stay private until [`Jws::verify`] has passed.
pub struct Jws<'a> {
    signed: &'a [u8],
    header_length: usize,
    header: Document<'a>,
    claims: Document<'a>,
    signature: &'a [u8],
}

/// The claims of a credential whose signature is valid. The fields are private, so only [`Jws::verify`] can make one.
pub struct Signed<'a> {
    kid: &'a str,
    key: [u8; 32],
    claims: Value<'a>,
}

impl<'a> Signed<'a> {
    pub fn kid(&self) -> &'a str {
        self.kid
    }

    pub fn key(&self) -> [u8; 32] {
        self.key
    }

    pub fn claims(&self) -> Value<'a> {
        self.claims
    }
}

impl<'a> Jws<'a> {
    pub fn parse(credential: &'a [u8], arena: &'a Bump) -> Result<Self, Failure> {
        let (signed, [header, claims, signature]) =
            split(credential, arena).or_refuse(Check::Framing, Reason::CredMalformed)?;
        let mut parser = Parser::new(arena);
        let mut parse = |json, check| {
            parser.strict(json).map_err(|field_error| match field_error.expected {
                Expectation::Form(Form::Distinct) => {
                    field_error.refusal(check, Reason::CredDuplicateJsonKey)
                }
                _ => field_error.refusal(check, Reason::CredMalformed),
            })
        };
        Ok(Self {
            signed,
            header_length: header.len(),
            header: parse(header, Check::HeaderJson)?,
            claims: parse(claims, Check::ClaimsJson)?,
            signature,
        })
    }

    pub fn verify(self, keys: &KeySet, signatures: &mut Signatures) -> Result<Signed<'a>, Failure> {
        bytes("", self.header_length, 0..=1024)
            .or_refuse(Check::HeaderSize, Reason::CredHeaderSize)?;
        let [alg, typ, kid] = read_exactly(self.header.value, Check::HeaderShape, |header| {
            ["alg", "typ", "kid"].map(|name| header.text(name))
        })?;
        equal("/alg", alg, ALGORITHM).or_refuse(Check::Algorithm, Reason::CredAlgUnsupported)?;
        equal("/typ", typ, TOKEN_TYPE).or_refuse(Check::TokenType, Reason::CredTypUnsupported)?;
        let key = keys.find(kid).or_refuse(Check::KeyId, Reason::CredKidUnknown)?;
        if !signatures.holds(key, keys, self.signed, self.signature) {
            return Err(FieldError::unshown("", Form::Signature)
                .refusal(Check::Signature, Reason::CredSigInvalid));
        }
        Ok(Signed { kid, key: key.to_bytes(), claims: self.claims.value })
    }
}

/// Reads the header or the claims. In these two, an unknown member is refused with a reason of its own.
pub fn read_exactly<'a, T>(
    value: Value<'a>,
    check: Check,
    read: impl FnOnce(&mut Fields<'a, '_>) -> T,
) -> Result<T, Failure> {
    let reading = Reading::of(value, Shape::Exact, read);
    let reason =
        if reading.unknown.is_empty() { Reason::CredMalformed } else { Reason::CredUnknownField };
    reading.finish().or_refuse(check, reason)
}

/// Returns the text that the signature covers, and the three segments decoded.
fn split<'a>(
    credential: &'a [u8],
    arena: &'a Bump,
) -> Result<(&'a [u8], [&'a [u8]; 3]), FieldError> {
    let mut dots = memchr::memchr_iter(b'.', credential);
    let (Some(first), Some(second), None) = (dots.next(), dots.next(), dots.next()) else {
        let segments = memchr::memchr_iter(b'.', credential).count() + 1;
        return Err(items("", segments, 3..=3)
            .err()
            .unwrap_or_else(|| FieldError::unshown("", Form::Base64url)));
    };
    let decode = |name, segment: Option<&[u8]>| {
        let bytes = segment.and_then(|segment| base64url::decode(segment, arena));
        bytes
            .filter(|bytes| !bytes.is_empty())
            .ok_or_else(|| FieldError::unshown(name, Form::Base64url))
    };
    let header = decode("/header", credential.get(..first))?;
    let claims = decode("/claims", credential.get(first + 1..second))?;
    let signature = decode("/signature", credential.get(second + 1..))?;
    Ok((credential.split_at(second).0, [header, claims, signature]))
}
