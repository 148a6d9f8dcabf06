//! Why a call has no status, and the HTTP status and reason that the controller expects for it.

use std::fmt::{self, Display};

use celln_authz::{Check, Reason};

use crate::rows::OperationId;

/// Why a call failed.
#[derive(Clone, Debug)]
pub struct Error {
    /// The kind of error, which decides the HTTP status and the reason.
    pub kind: ErrorKind,
    /// A sentence for the caller. It holds no prompt or credential.
    pub message: String,
    /// The underlying error, for the log. It is set only if the caller is not to blame.
    pub cause: Option<String>,
}

/// The ways in which a call can fail.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum ErrorKind {
    /// The body is not what the call takes.
    Malformed,
    /// The body is over the size limit.
    TooLarge,
    /// A permit does not hold, for this reason.
    Unverified(Reason),
    /// No operation has this ID.
    Unknown,
    /// The call contradicts what is recorded for the same run.
    Conflict(Reason),
    /// The executor no longer has the run. The controller takes this for a confirmed teardown, so it is only for a
    /// real loss.
    ContextLost,
    /// The run's previous task or turn has not finished.
    Busy,
    /// The run has had all its turns.
    NoTurnsLeft,
    /// The work breaks a rule, or is more than this host supports.
    Unfit(Reason),
    /// There is no room for more work just now.
    Full,
    /// The journal, the executor or the component gave no answer. This is no verdict.
    Unavailable,
    /// Celln refused, and its answer is passed on.
    Relayed {
        /// Celln's HTTP status.
        status: u16,
        /// Celln's reason, if it gave one.
        reason: Option<&'static str>,
    },
}

impl ErrorKind {
    /// Returns the HTTP status that the controller expects.
    pub fn status(self) -> u16 {
        match self {
            Self::Malformed => 400,
            Self::Unverified(_) => 401,
            Self::Unknown => 404,
            Self::Conflict(_) | Self::ContextLost | Self::Busy => 409,
            Self::TooLarge => 413,
            Self::Unfit(_) => 422,
            Self::NoTurnsLeft => 429,
            Self::Full | Self::Unavailable => 503,
            Self::Relayed { status, .. } => status,
        }
    }

    /// Returns the contract's code, such as `AUTH_BUSY`, if the error has one.
    pub fn reason(self) -> Option<&'static str> {
        match self {
            Self::Malformed | Self::TooLarge | Self::Unknown | Self::Unavailable => None,
            Self::Unverified(reason) | Self::Conflict(reason) | Self::Unfit(reason) => {
                Some(reason.name())
            }
            Self::ContextLost => Some("AUTH_CONTEXT_LOST"),
            Self::Busy => Some("AUTH_BUSY"),
            Self::NoTurnsLeft => Some(Reason::BudgetExhausted.name()),
            Self::Full => Some("AUTH_CAPACITY"),
            Self::Relayed { reason, .. } => reason,
        }
    }
}

impl Error {
    pub(crate) fn new(kind: ErrorKind, message: impl Into<String>) -> Self {
        Self { kind, message: message.into(), cause: None }
    }

    pub(crate) fn unknown() -> Self {
        Self::new(ErrorKind::Unknown, "no operation has this ID")
    }

    pub(crate) fn conflict(message: &str) -> Self {
        Self::new(ErrorKind::Conflict(Reason::RequestBindingMismatch), message)
    }

    pub(crate) fn context_lost(message: &str) -> Self {
        Self::new(ErrorKind::ContextLost, message)
    }

    pub(crate) fn full(message: &str) -> Self {
        Self::new(ErrorKind::Full, message)
    }

    pub(crate) fn no_executor(cause: impl Display) -> Self {
        Self::outage("the executor is unavailable", cause)
    }

    pub(crate) fn no_celln(cause: impl Display) -> Self {
        Self::outage("Celln is unavailable", cause)
    }

    pub(crate) fn corrupt(id: &OperationId) -> Self {
        Self::outage("the journal is unavailable", format!("the record of {id} is corrupt"))
    }

    /// Converts an error from the verifier. Every refusal becomes a 401, whatever its reason.
    pub(crate) fn unverified(error: celln_authz::Error) -> Self {
        match error {
            celln_authz::Error::Refused(refusal) => {
                Self::new(ErrorKind::Unverified(refusal.reason), refusal.message())
            }
            other => other.into(),
        }
    }

    pub(crate) fn is_outage(&self) -> bool {
        matches!(
            self.kind,
            ErrorKind::Unavailable | ErrorKind::Full | ErrorKind::Relayed { status: 503, .. }
        )
    }

    pub(crate) fn outage(message: &str, cause: impl Display) -> Self {
        Self { cause: Some(format!("{cause:#}")), ..Self::new(ErrorKind::Unavailable, message) }
    }
}

impl From<celln_authz::Error> for Error {
    fn from(error: celln_authz::Error) -> Self {
        let celln_authz::Error::Refused(refusal) = &error else {
            return Self::outage("the component gave no verdict", error);
        };
        let kind = match refusal.check {
            Check::PreparedSize => ErrorKind::TooLarge,
            Check::PreparedShape => ErrorKind::Malformed,
            Check::SameRun | Check::Incarnation => ErrorKind::Conflict(refusal.reason),
            _ => ErrorKind::Unfit(refusal.reason),
        };
        Self::new(kind, refusal.message())
    }
}

impl From<celln_authz_store::Error> for Error {
    fn from(error: celln_authz_store::Error) -> Self {
        match error {
            celln_authz_store::Error::Unstorable => {
                Self::new(ErrorKind::Malformed, error.to_string())
            }
            celln_authz_store::Error::Unavailable(_) => {
                Self::outage("the journal is unavailable", error)
            }
        }
    }
}

impl Display for Error {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str(&self.message)?;
        self.cause.iter().try_for_each(|cause| write!(out, ": {cause}"))
    }
}

impl std::error::Error for Error {}
