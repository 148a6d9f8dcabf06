//! Errors, sorted by who must act.

use crate::bindings::exports::celln::authz::rules::Failure;
use crate::{Denial, Escaped, Mistake, Need, Refusal};

/// Why a call granted nothing.
#[derive(Clone, Debug, thiserror::Error)]
pub enum Error {
    /// The contract says no.
    #[error("{}: {}", .0.reason, .0.message())]
    Refused(Refusal),
    /// This was granted before. Return the earlier result and run nothing.
    #[error("this was granted before: return the earlier result and run nothing")]
    Recovered,
    /// The call broke the interface's terms. There is no verdict.
    #[error("{}", .0.message())]
    Mistake(Mistake),
    /// The host could not finish the call. There is no verdict.
    #[error(transparent)]
    Fault(#[from] Fault),
}

impl Error {
    /// The contract's code for [`Error::Recovered`] from a verifier.
    pub const ADMISSION_REPLAY: &str = "AUTH_ADMISSION_REPLAY";
}

impl From<Failure> for Error {
    fn from(failure: Failure) -> Self {
        match failure {
            Failure::Refused(refusal) => Self::Refused(refusal),
            Failure::Recovered => Self::Recovered,
            Failure::Mistake(mistake) => Self::Mistake(mistake),
        }
    }
}

/// Why a request has no decision.
#[derive(Clone, Debug, thiserror::Error)]
pub enum ResolveError {
    /// The policies say no. Its findings list every blocker.
    #[error("{}: {}", .0.reason, .0.message())]
    Refused(Denial),
    /// Make these reads, add them and what they find to the cluster, and ask again.
    #[error("{} more reads of the cluster are needed", .0.len())]
    Needs(Vec<Need>),
    /// The call broke the interface's terms, as with a field of the wrong type.
    #[error("{}", .0.message())]
    Mistake(Mistake),
    /// The host could not finish the call.
    #[error(transparent)]
    Fault(#[from] Fault),
}

/// A failure of the host, never to be reported as a refusal. The next call starts afresh.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Fault {
    #[error("the component ran out of fuel")]
    OutOfFuel,
    #[error("the component ran out of memory")]
    OutOfMemory,
    /// Any other trap, or an instance that could not start.
    #[error("the component failed: {}", Escaped(.0))]
    Trap(String),
    /// The signer or the source of randomness failed.
    #[error("cannot sign: {0}")]
    Signing(String),
}

/// Why a component was not loaded.
#[derive(Clone, Debug, thiserror::Error)]
#[non_exhaustive]
pub enum LoadError {
    #[error("the pin `{}` is not `sha256:` and 64 lower-case hex digits", Escaped(.0))]
    MalformedPin(String),
    #[error("the component is {digest}, but only {} may run", .pins.join(" or "))]
    NotPinned { digest: String, pins: Vec<String> },
    #[error("the component imports {}, but may import nothing", Escaped(&.0.join(", ")))]
    Imports(Vec<String>),
    /// The bytes are no component, or have another interface.
    #[error("cannot load the component: {}", Escaped(.0))]
    Invalid(String),
}
