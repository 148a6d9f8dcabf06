//! The one table in the host that says what each of a policy's ceilings bounds.

use crate::{Budget, CeilingKind, Limit};

/// Generates the list of all ceilings and the limit of each from the same rows, so that neither can leave one out.
macro_rules! ceilings {
    ($($kind:ident: $limit:ident,)*) => {
        impl CeilingKind {
            /// Every ceiling that a policy has.
            pub const ALL: &[Self] = &[$(Self::$kind),*];

            /// Returns the limit that the ceiling bounds. [`Limit::name`] is then its name in a policy.
            pub fn limit(self) -> Limit {
                match self {
                    $(Self::$kind => Limit::$limit),*
                }
            }
        }
    };
}

ceilings! {
    Requests: RunRequests,
    OutputTokens: RunOutputTokens,
    Turns: MaxTurns,
    LeaseSeconds: ParentDeadline,
    TurnSeconds: TurnDeadline,
}

impl CeilingKind {
    /// Returns how much a budget grants under this ceiling. A deadline is returned as the seconds after `issued_at`.
    pub fn granted_in(self, budget: &Budget, issued_at: i64) -> i64 {
        match self {
            Self::Requests => budget.run_cap.requests.cast_signed(),
            Self::OutputTokens => budget.run_cap.output_tokens.cast_signed(),
            Self::Turns => budget.max_turns,
            Self::LeaseSeconds => budget.parent_deadline.saturating_sub(issued_at).max(0),
            Self::TurnSeconds => budget.turn_deadline.saturating_sub(issued_at),
        }
    }
}
