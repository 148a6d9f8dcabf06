//! The compact serialisation: steps 1 to 7 of verifying.

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use bumpalo::Bump;

use super::keys::KeySet;
use super::signatures::Signatures;
use super::{ALGORITHM, TOKEN_TYPE};
use crate::api::{Check, Expectation, Failure, Form, Reason, Unverified};
use crate::flaw::{Flaw, Verdict, bytes, equal, items};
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

/// A credential that is well framed and nothing more. Its claims stay private until
/// [`Jws::verify`] has passed.
pub struct Jws<'a> {
    signed: &'a [u8],
    header_length: usize,
    header: Document<'a>,
    claims: Document<'a>,
    signature: &'a [u8],
}

pub struct Signed<'a> {
    pub kid: &'a str,
    pub key: [u8; 32],
    pub claims: Value<'a>,
}

impl<'a> Jws<'a> {
    pub fn parse(credential: &'a [u8], arena: &'a Bump) -> Result<Self, Failure> {
        let (signed, [header, claims, signature]) =
            split(credential, arena).or_refuse(Check::Framing, Reason::CredMalformed)?;
        let mut parser = Parser::new(arena);
        let mut parse = |json, check| {
            parser.strict(json).map_err(|flaw| match flaw.expected {
                Expectation::Form(Form::Distinct) => {
                    flaw.refusal(check, Reason::CredDuplicateJsonKey)
                }
                _ => flaw.refusal(check, Reason::CredMalformed),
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
            return Err(Flaw::unshown("", Form::Signature)
                .refusal(Check::Signature, Reason::CredSigInvalid));
        }
        Ok(Signed { kid, key: key.to_bytes(), claims: self.claims.value })
    }
}

/// Reads the header or the claims, where an unknown member has a reason of its own.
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

/// Refuses padding, white space and non-zero spare bits.
pub fn decode(base64url: &[u8]) -> Option<Vec<u8>> {
    URL_SAFE_NO_PAD.decode(base64url).ok()
}

pub fn encode(text: &str) -> String {
    URL_SAFE_NO_PAD.encode(text)
}

/// The text that the signature covers, and the three segments decoded.
fn split<'a>(credential: &'a [u8], arena: &'a Bump) -> Result<(&'a [u8], [&'a [u8]; 3]), Flaw> {
    let segments: Vec<_> = credential.split(|byte| *byte == b'.').collect();
    items("", segments.len(), 3..=3)?;
    let mut decoded: [&[u8]; 3] = Default::default();
    let names = ["/header", "/claims", "/signature"];
    for ((segment, bytes), name) in segments.iter().zip(&mut decoded).zip(names) {
        let segment = decode(segment).filter(|bytes| !bytes.is_empty());
        *bytes =
            arena.alloc_slice_copy(&segment.ok_or_else(|| Flaw::unshown(name, Form::Base64url))?);
    }
    let unsigned_length = segments.last().map_or(0, |signature| 1 + signature.len());
    Ok((credential.split_at(credential.len() - unsigned_length).0, decoded))
}
