//! Verify Celln credentials and resolve Sympozium policies with the one WebAssembly component
//! that every boundary runs.
//!
//! ```
//! use celln_authz::{Component, Context, ExpectedRun, Operation};
//!
//! # fn main() -> Result<(), Box<dyn std::error::Error>> {
//! # let [jwks, credential, decision] = ["jwks.json", "credential.jws", "decision.json"]
//! #     .map(|name| std::fs::read(format!("tests/data/{name}")).unwrap());
//! # let now = 1_790_000_010;
//! // Once, at start-up. A verifier is cheap to clone and safe to share between threads.
//! let verifier = Component::new()?.verifier(jwks)?;
//! # let run = ExpectedRun::from(&verifier.component().check_decision(&decision)?);
//!
//! // For each request. `run` is the `ExpectedRun` from your own records.
//! let context = Context::new(Operation::Start, "example-cluster", now, run);
//! let permit = verifier.verify(credential, decision, &context)?;
//!
//! println!("admitted {} until {}", permit.decision.run.name, permit.decision.budget.turn_deadline);
//! # assert_eq!(permit.decision.run.name, "triage");
//! # Ok(())
//! # }
//! ```
//!
//! Only an accept is `Ok`, so `?` is safe. An [`Error`] is a refusal with the contract's reason, a repeat of a
//! request that was granted before, a mistake of the caller, or a fault of the host. The last two are no verdict at
//! all.
//!
//! | To | Call |
//! |---|---|
//! | Pin the component's digest, cache its compiled code or lower its limits | [`Component::builder`] |
//! | Rotate keys | [`Verifier::reload`] |
//! | Turn Kubernetes objects into a decision | [`Component::resolve`] |
//! | Do that on a live cluster, through your own client | [`Component::resolve_live`] |
//! | Follow Sympozium 0.12 where it goes beyond the contract | [`Builder::dialect`] |
//! | Sign a decision | [`Component::issue`] |
//! | Charge a model request to a budget | [`Component::reserve`] |
//!
//! Most types are generated from `wit/authz.wit`, which states every limit. All times are in Unix seconds.
//!
//! # Debug builds
//!
//! Loading compiles the component, which takes seconds if the compiler is itself unoptimised. Add
//! this to your `Cargo.toml`:
//!
//! ```toml
//! [profile.dev.package]
//! cranelift-codegen.opt-level = 1
//! regalloc2.opt-level = 1
//! ```

#![deny(clippy::expect_used, clippy::indexing_slicing, clippy::panic, clippy::unwrap_used)]
#![deny(missing_docs, clippy::missing_errors_doc)]

mod admission;
mod authoring;
mod builder;
#[cfg(unix)]
mod cache;
mod ceilings;
mod component;
mod constructors;
mod error;
mod gateway;
mod issue;
mod live;
mod messages;
mod pool;
mod quotas;
mod resolve;
mod verifier;

pub use bindings::exports::celln::authz::rules::{
    Accounts, Agent, AllowedProfile, AllowedRoute, AllowedTool, Amount, AnswerVerdict,
    ArtifactLimits, Binding, BodyRules, Bounds, Budget, CallSize, Canonical, Ceiling, CeilingKind,
    Charge, Check, Cluster, Connection, Context, CredentialSource, Decision, Denial, Destination,
    Detail, Dialect, EffectiveLimits, EntryKind, Expectation, ExpectedRun, Finding, FindingCode,
    Form, Granted, Hold, Host, HttpsLimits, KeySecret, Kind, Label, Lifecycle, Limit, LimitSource,
    LivePolicy, LiveRoute, Lookup, Mistake, ModelAnswer, ModelRequest, Need, ObjectKey, ObjectRead,
    OpenRoute, Operation, OriginClass, OriginPattern, OriginVerdicts, Parent, Period, Permissions,
    Permit, Pin, PinRequest, Place, PostLimits, Prepared, Price, Protocol, PublicKey, Quantities,
    Quota, QuotaBook, QuotaEntry, QuotaLimits, QuotaPool, QuotaScope, QuotaState, Reason,
    Reference, Refusal, Removal, Request, Requirement, Reservation, Resolution, Route, Run,
    RunClass, RuntimeLimits, Saved, Scope, Secret, SecretPin, Selection, Survey, Tally, Tool,
    ToolLimits, Turn, Unverified, Usage, Windows,
};
pub use builder::Builder;
pub use component::{Component, sha256};
/// The types with which [`Component::issue`] signs. `ed25519_dalek::SigningKey` implements `Signer<Signature>`.
pub use ed25519::{Signature, signature::Signer};
pub use error::{Error, Fault, LoadError, ResolveError};
pub use issue::Issue;
pub use live::{ClusterReader, LiveError};
pub use messages::{Escaped, Explanation, Measure, decimal, field_name};
pub use quotas::Quotas;
pub use verifier::Verifier;

/// The largest size of a provider's answer, in bytes.
pub const MAX_ANSWER_BYTES: usize = 32 << 20;
/// The largest size of a credential, in bytes. A caller that reads one from a stream can stop one byte past this
/// limit, and gets the same refusal.
pub const MAX_CREDENTIAL_BYTES: usize = 32_768;
/// The largest size of a decision, or of any other strict JSON document, in bytes.
pub const MAX_DOCUMENT_BYTES: usize = 262_144;
/// The largest size of a public key set (JWKS), in bytes.
pub const MAX_KEY_SET_BYTES: usize = 65_536;
/// The number of seconds by which a verifier lets its clock differ from the issuer's.
pub const CLOCK_SKEW_SECONDS: i64 = 5;
/// The longest time that a decision may wait to be admitted, in seconds.
pub const MAX_ADMISSION_WINDOW_SECONDS: i64 = 60;
/// The number of output tokens that one model request may ask for, unless its connection sets another.
pub const DEFAULT_REQUEST_TOKENS: i64 = 512;

mod bindings {
    wasmtime::component::bindgen!({ additional_derives: [PartialEq, Eq, PartialOrd, Ord, Hash] });
}
