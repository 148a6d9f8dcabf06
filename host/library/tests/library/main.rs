//! Tests the library, and through it the committed component.

mod cache;
mod explanations;
mod limits;
mod live;
mod loading;
mod properties;
mod remembering;
mod upstream;
mod verifying;
mod worst_cases;

use std::sync::LazyLock;

use celln_authz::{
    Component, Context, Error, ExpectedRun, Operation, Reason, Resolution, ResolveError,
};
use celln_authz_testing::{NOW, World, arguments, dialect, read_json, repository, text};
use ed25519_dalek::SigningKey;
use serde_json::Value;

const JWKS: &[u8] = include_bytes!("../data/jwks.json");
const CREDENTIAL: &str = include_str!("../data/credential.jws");
const DECISION: &str = include_str!("../data/decision.json");
const KID: &str = "fixture-key-1";

static COMPONENT: LazyLock<Component> = LazyLock::new(|| builder().build().unwrap());

fn builder() -> celln_authz::Builder {
    Component::builder().cache_dir(concat!(env!("CARGO_TARGET_TMPDIR"), "/celln-authz"))
}

/// Returns a context in which [`CREDENTIAL`] is accepted.
fn context() -> Context {
    let run = ExpectedRun::from(&COMPONENT.check_decision(DECISION).unwrap());
    Context::new(Operation::Start, "example-cluster", NOW, run)
}

fn signing_key() -> SigningKey {
    key_from(&read_json(repository("fixtures/signing/test-private-keys.json"))["keys"][0])
}

fn key_from(private: &Value) -> SigningKey {
    SigningKey::try_from(&hex::decode(text(&private["seedHex"])).unwrap()[..]).unwrap()
}

fn resolve(world: &World) -> Result<Resolution, ResolveError> {
    let (cluster, request) = arguments!(celln_authz, world);
    COMPONENT.with_dialect(dialect!(celln_authz, world)).resolve(&cluster, &request)
}

fn reason<T: std::fmt::Debug>(result: Result<T, Error>) -> Reason {
    let Err(Error::Refused(refusal)) = result else { panic!("not refused: {result:?}") };
    refusal.reason
}
