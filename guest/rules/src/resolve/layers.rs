//! Applies the runtime limit rules. A profile, an AgentRuntime and each policy give a layer of limits, and the lowest
//! value of each limit applies.

use super::findings::{About, Findings};
use super::gather::Found;
use super::intersection::{EntryList, Intersection};
use super::source::{FieldLocation, Sourced};
use crate::api::FindingCode::*;
use crate::field_error::at_most;
use crate::limits::RUNTIME_BOUNDS;
use crate::objects::agent::Wrapper;
use crate::objects::catalogue::{Profile, RuntimeLimits};
use crate::objects::{Object, Reference};

/// The runtime's limits with their sources, in the order of [`RUNTIME_BOUNDS`].
pub type EffectiveLimits<'a> = [Sourced<'a>; 4];

pub struct Layers<'a> {
    profile: Option<EffectiveLimits<'a>>,
    /// Each valid set of limits that applies.
    pub all: Vec<EffectiveLimits<'a>>,
}

impl<'a> Layers<'a> {
    pub fn of(profile: Found<'a, Profile<'a>>) -> Self {
        let valid = profile.filter(|profile| profile.spec.limits.errors().is_empty());
        let profile = valid.map(|profile| {
            sourced(FieldLocation::new(profile.meta.key, "/spec/limits"), &profile.spec.limits)
        });
        Self { profile, all: Vec::from_iter(profile) }
    }

    pub fn add_wrapper(&mut self, wrapper: &Object<'a, Wrapper<'a>>, findings: &mut Findings) {
        if let Some(limits) = &wrapper.spec.limits {
            self.add(FieldLocation::new(wrapper.meta.key, "/spec/cellnLimits"), limits, findings);
        }
    }

    pub fn add_policies(
        &mut self,
        policies: &Intersection<'a>,
        wanted: Reference<'_>,
        about: About<'_>,
        findings: &mut Findings,
    ) {
        let list = EntryList {
            path: "/spec/runtimeProfiles",
            entries: |policy| &policy.profiles,
            not_listed: ProfileNotInPolicy,
        };
        for policy in policies.policies() {
            if let Some((location, limits)) = list.limits(policy, wanted, about, findings) {
                self.add(location, limits, findings);
            }
        }
    }

    pub fn least(&self) -> Option<EffectiveLimits<'a>> {
        self.all.iter().copied().reduce(|mut least, layer| {
            least.iter_mut().zip(layer).for_each(|(least, number)| *least = least.min(number));
            least
        })
    }

    fn add(
        &mut self,
        location: FieldLocation<'a>,
        limits: &RuntimeLimits<'a>,
        findings: &mut Findings,
    ) {
        if !findings.check_all(
            RuntimeLimitsInvalid,
            location.object,
            About::NOTHING,
            location,
            &limits.errors(),
        ) {
            return;
        }
        let layer = sourced(location, limits);
        for (number, max) in layer.iter().zip(self.profile.iter().flatten()) {
            let about = About::NOTHING.asked_at(max.location.object, &max.location);
            findings.check(
                RuntimeLimitAboveProfile,
                location.object,
                about,
                at_most(number.location, number.value, max.value),
            );
        }
        self.all.push(layer);
    }
}

fn sourced<'a>(location: FieldLocation<'a>, limits: &RuntimeLimits<'a>) -> EffectiveLimits<'a> {
    let mut numbers = limits.numbers.map(|number| location.sets(number));
    numbers
        .iter_mut()
        .zip(&RUNTIME_BOUNDS)
        .for_each(|(number, bound)| number.location = location.field(bound.path));
    numbers
}
