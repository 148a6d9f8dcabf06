//! Why a call has no status, with the HTTP status and reason that the controller expects.

use std::fmt::{self, Display};

use celln_authz::{Check, Reason};

#[derive(Clone, Debug)]
pub struct Error {
    /// 503 is no verdict.
    pub status: u16,
    pub reason: Option<&'static str>,
    /// For the caller. It holds no prompt or credential.
    pub message: String,
    /// For the log: what failed, where that is not the caller's doing.
    pub cause: Option<String>,
}

impl Error {
    pub(crate) fn new(status: u16, reason: &'static str, message: impl Into<String>) -> Self {
        Self { status, reason: Some(reason), message: message.into(), cause: None }
    }

    pub(crate) fn unknown() -> Self {
        Self { reason: None, ..Self::new(404, "", "no operation has this ID") }
    }

    pub(crate) fn conflict(message: &str) -> Self {
        Self::new(409, Reason::RequestBindingMismatch.name(), message)
    }

    /// The controller takes this for confirmed teardown, so it is only for a real loss.
    pub(crate) fn context_lost(message: &str) -> Self {
        Self::new(409, "AUTH_CONTEXT_LOST", message)
    }

    pub(crate) fn full(message: &str) -> Self {
        Self::new(503, "AUTH_CAPACITY", message)
    }

    pub(crate) fn no_executor(cause: impl Display) -> Self {
        Self::outage("the executor is unavailable", cause)
    }

    pub(crate) fn no_celln(cause: impl Display) -> Self {
        Self::outage("Celln is unavailable", cause)
    }

    pub(crate) fn corrupt(id: &str) -> Self {
        Self::outage("the journal is unavailable", format!("the record of {id} is corrupt"))
    }

    /// A refusal of the verifier is a 401, whatever its reason.
    pub(crate) fn unverified(error: celln_authz::Error) -> Self {
        let error = Self::from(error);
        if error.is_outage() { error } else { Self { status: 401, ..error } }
    }

    pub(crate) fn is_outage(&self) -> bool {
        self.status == 503
    }

    pub(crate) fn outage(message: &str, cause: impl Display) -> Self {
        Self {
            status: 503,
            reason: None,
            message: message.into(),
            cause: Some(format!("{cause:#}")),
        }
    }
}

impl From<celln_authz::Error> for Error {
    fn from(error: celln_authz::Error) -> Self {
        let celln_authz::Error::Refused(refusal) = &error else {
            return Self::outage("the component gave no verdict", error);
        };
        let with = |status| Self::new(status, refusal.reason.name(), refusal.message());
        match refusal.check {
            Check::PreparedSize => Self { reason: None, ..with(413) },
            Check::PreparedShape => Self { reason: None, ..with(400) },
            Check::SameRun | Check::Incarnation => with(409),
            _ => with(422),
        }
    }
}

impl From<celln_authz_store::Error> for Error {
    fn from(error: celln_authz_store::Error) -> Self {
        match error {
            celln_authz_store::Error::Unstorable => {
                Self { reason: None, ..Self::new(400, "", error.to_string()) }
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
