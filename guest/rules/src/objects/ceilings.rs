//! Defines a policy's ceilings, in one table that says what each of them is.
//!
//! To add a ceiling, add it to `ceiling-kind` in the WIT. The compiler then asks for its row here, and for its case
//! wherever a host compares ceilings. `docs/rules.md` lists the steps.

use crate::api::{CeilingKind, Limit};
use crate::decision::{MAX_MODEL_REQUESTS, MAX_OUTPUT_TOKENS, MAX_TURNS};
use crate::json::Fields;
use crate::objects::run::MAX_LEASE_SECONDS;

pub struct Definition {
    /// The JSON Pointer of the ceiling's member within `ceilings`.
    pub path: &'static str,
    /// The number in a decision that the ceiling bounds.
    pub limit: Limit,
    /// The most that any run can be given, however high the ceiling is.
    pub max: i64,
    /// Whether the ceiling applies only to runs that use a model.
    pub needs_model: bool,
}

/// Writes the list of all ceilings and their definitions from the same rows, so that neither can leave one out.
macro_rules! ceilings {
    ($($kind:ident: $path:literal, $limit:ident, $max:expr, $needs_model:literal;)*) => {
        const ALL: [CeilingKind; [$($path),*].len()] = [$(CeilingKind::$kind),*];

        impl CeilingKind {
            pub(crate) fn definition(self) -> Definition {
                match self {
                    $(Self::$kind => Definition { path: $path, limit: Limit::$limit, max: $max, needs_model: $needs_model }),*
                }
            }
        }
    };
}

ceilings! {
    Turns: "/maxTurns", MaxTurns, MAX_TURNS, false;
    LeaseSeconds: "/maxParentLeaseSeconds", ParentDeadline, MAX_LEASE_SECONDS, false;
    TurnSeconds: "/maxTurnSeconds", TurnDeadline, i64::MAX, false;
    Requests: "/maxModelRequests", RunRequests, MAX_MODEL_REQUESTS, true;
    OutputTokens: "/maxOutputTokens", RunOutputTokens, MAX_OUTPUT_TOKENS, true;
}

/// The values that one policy gives its ceilings. A ceiling that the policy leaves out is 0, which allows nothing.
pub struct Ceilings([(CeilingKind, i64); ALL.len()]);

impl Ceilings {
    pub fn kinds() -> impl Iterator<Item = CeilingKind> {
        ALL.into_iter()
    }

    pub fn read(fields: &mut Fields<'_, '_>) -> Self {
        Self(ALL.map(|kind| (kind, fields.integer(kind.definition().path.trim_start_matches('/')))))
    }

    pub fn get(&self, wanted: CeilingKind) -> i64 {
        self.0.iter().find(|(kind, _)| *kind == wanted).map_or(0, |(_, value)| *value)
    }
}
