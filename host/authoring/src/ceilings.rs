//! Says how each of a policy's ceilings applies to a run. `diff`, invariants and histories all read this one table.

use celln_authz::{AllowedProfile, CeilingKind, Granted, Limit, Permissions, RunClass};

#[derive(PartialEq)]
pub enum Reach {
    /// The ceiling says nothing about a run of this class.
    None,
    /// The run always gets this much, whatever the ceiling is.
    Fixed(i64),
    /// The run gets the ceiling, or may ask for up to it.
    Whole,
    /// The run's profile limits it too, and so the profile's own limits have the final number.
    ThroughProfile,
}

pub fn reach(kind: CeilingKind, class: RunClass) -> Reach {
    use CeilingKind::*;
    match (kind, class) {
        (TurnSeconds, _) => Reach::ThroughProfile,
        (Requests | OutputTokens, RunClass::HarnessOneShot)
        | (Requests | OutputTokens | Turns | LeaseSeconds, RunClass::Enduring) => Reach::Whole,
        (Turns, _) => Reach::Fixed(1),
        (Requests | OutputTokens | LeaseSeconds, _) => Reach::None,
    }
}

/// Lists the ceilings that a run of this class gets whole, or asks for itself if it is enduring.
pub fn whole_ceilings(class: RunClass) -> impl Iterator<Item = CeilingKind> {
    CeilingKind::ALL.iter().copied().filter(move |kind| reach(*kind, class) == Reach::Whole)
}

/// Returns the most that a run can be granted under a ceiling, or `None` if the ceiling does not apply to it.
pub fn largest_grant(
    kind: CeilingKind,
    permissions: &Permissions,
    profile: &AllowedProfile,
    class: RunClass,
) -> Option<i64> {
    match reach(kind, class) {
        Reach::None => None,
        Reach::Fixed(amount) => Some(amount),
        Reach::Whole => value(&permissions.ceilings, kind.limit()),
        // A turn cannot outlast its run's lease.
        Reach::ThroughProfile if class == RunClass::Enduring => {
            value(&profile.limits, kind.limit())
                .min(value(&permissions.ceilings, Limit::ParentDeadline))
        }
        Reach::ThroughProfile => value(&profile.limits, kind.limit()),
    }
}

/// Finds one limit among some granted numbers.
pub fn value(numbers: &[Granted], limit: Limit) -> Option<i64> {
    numbers.iter().find(|granted| granted.limit == limit).map(|granted| granted.value)
}
