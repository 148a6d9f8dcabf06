//! The crate's errors, whose variants are sorted by who must act.

use crate::bindings::exports::celln::authz::rules::Failure;
use crate::{Denial, Escaped, Mistake, Need, Refusal};

/// The reason why a call granted nothing.
#[derive(Clone, Debug, thiserror::Error)]
pub enum Error {
    /// The contract says no.
    #[error("{}: {}", .0.reason, .0.message())]
    Refused(Refusal),
    /// The same request was granted before. Return the earlier result and run nothing.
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

/// The reason why a request has no decision.
#[derive(Clone, Debug, thiserror::Error)]
pub enum ResolveError {
    /// The policies say no. The denial's findings list every cause.
    #[error("{}: {}", .0.reason, .0.message())]
    Refused(Denial),
    /// The resolver needs more objects. Make these reads, add each lookup and what it finds to the cluster, and ask
    /// again.
    #[error("{} more reads of the cluster are needed", .0.len())]
    Needs(Vec<Need>),
    /// The call broke the interface's terms, for example with a field of the wrong type. There is no verdict.
    #[error("{}", .0.message())]
    Mistake(Mistake),
    /// The host could not finish the call. There is no verdict.
    #[error(transparent)]
    Fault(#[from] Fault),
}

/// The host could not finish a call. This is no verdict, so never report it as a refusal. The component can still be
/// used: an instance that has failed is dropped.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Fault {
    /// The call used all of its fuel. See [`Builder::max_fuel`](crate::Builder::max_fuel).
    #[error("the component ran out of fuel")]
    OutOfFuel,
    /// The instance reached its memory limit. See [`Builder::max_memory`](crate::Builder::max_memory).
    #[error("the component ran out of memory")]
    OutOfMemory,
    /// The component trapped for another reason, or an instance could not start.
    #[error("the component failed: {}", Escaped(.0))]
    Trap(String),
    /// The signer or the source of randomness failed.
    #[error("cannot sign: {0}")]
    Signing(String),
}

/// The reason why a component was not loaded.
#[derive(Clone, Debug, thiserror::Error)]
#[non_exhaustive]
pub enum LoadError {
    /// A pin is not `sha256:` followed by 64 lower-case hex digits.
    #[error("the pin `{}` is not `sha256:` and 64 lower-case hex digits", Escaped(.0))]
    MalformedPin(String),
    /// The component's digest is not one of those that were pinned.
    #[error("the component is {digest}, but only {} may run", .pins.join(" or "))]
    NotPinned {
        /// The digest that the component has.
        digest: String,
        /// The digests that were allowed.
        pins: Vec<String>,
    },
    /// The component has these imports, and so could reach outside its sandbox.
    #[error("the component imports {}, but may import nothing", Escaped(&.0.join(", ")))]
    Imports(Vec<String>),
    /// The bytes are not a component, have another interface, or cannot be started.
    #[error("cannot load the component: {}", Escaped(.0))]
    Invalid(String),
}
