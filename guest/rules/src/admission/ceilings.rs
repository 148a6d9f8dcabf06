//! Applies the host's own maxima. Each number must obey 1 <= requested <= declared <= maximum.

use crate::api::{Ceiling, Check, Failure, Limit, Reason};
use crate::field_error::{Checked, Verdict, between};
use crate::limits::Bound;

pub const HOST_TOOL_MILLIS: i64 = 30_000;

/// The maxima that the operator has set. A limit that is not among them has its default maximum.
#[derive(Clone, Copy)]
pub struct Ceilings<'h>(pub &'h [Ceiling]);

impl Ceilings<'_> {
    pub fn check_declared(self, bound: &Bound, declared: i64) -> Checked {
        let default = if bound.limit == Limit::ToolTimeout { HOST_TOOL_MILLIS } else { bound.max };
        let set =
            self.0.iter().filter(|ceiling| ceiling.limit == bound.limit).map(|ceiling| ceiling.max);
        between(bound.path, declared, 1..=set.min().unwrap_or(default))
    }
}

pub fn in_range(checked: Checked) -> Result<(), Failure> {
    checked.or_refuse(Check::HostCeiling, Reason::LimitOutOfRange)
}

pub fn supported(checked: Checked) -> Result<(), Failure> {
    checked.or_refuse(Check::HostCeiling, Reason::ProtocolUnsupported)
}
