//! Applies the budget rules, which set a run's caps, its number of turns and its deadlines.

use super::findings::{About, Findings};
use super::gather::Gathered;
use super::intersection::Intersection;
use super::layers::EffectiveLimits;
use super::source::{FieldLocation, Sourced, Sources};
use crate::api::FindingCode::*;
use crate::api::{CeilingKind, Expectation, Form, Limit};
use crate::decision::{self, Cap};
use crate::field_error::{FieldError, at_least, at_most};
use crate::objects::Object;
use crate::objects::catalogue::Profile;
use crate::objects::ceilings::Ceilings;
use crate::objects::connection::DEFAULT_REQUEST_TOKENS;
use crate::objects::duration::whole_seconds;
use crate::objects::run::Class;

/// The number of requests in a turn, when a connection's `maxOutputTokens` sizes the turn cap and the profile gives no
/// number.
const DEFAULT_TURN_REQUESTS: i64 = 6;

/// A cap on requests and a cap on output tokens, in that order.
type Caps<'a> = [Sourced<'a>; 2];
const CAP_CEILINGS: [CeilingKind; 2] = [CeilingKind::Requests, CeilingKind::OutputTokens];

pub struct Budget<'a> {
    /// The run's caps and a turn's caps. A run without a model has none.
    caps: Option<(Caps<'a>, Caps<'a>)>,
    enduring: Option<Lease<'a>>,
    turn_seconds: Sourced<'a>,
}

#[derive(Clone, Copy)]
struct Lease<'a> {
    seconds: Sourced<'a>,
    turns: Sourced<'a>,
    caps: Caps<'a>,
}

impl<'a> Gathered<'a> {
    pub fn budget(
        &self,
        runtime: Option<EffectiveLimits<'a>>,
        findings: &mut Findings,
    ) -> Option<Budget<'a>> {
        let class = self.run.spec.class();
        self.policies.check_ceilings(class, findings);
        let timeout = self.timeout(findings);
        let enduring = if class == Class::Enduring { Some(self.lease(findings)?) } else { None };
        let run_cap = match (class, enduring) {
            (Class::Direct, _) => None,
            (_, Some(lease)) => Some(lease.caps),
            (_, None) => Some([
                self.policies.lowest(CeilingKind::Requests)?,
                self.policies.lowest(CeilingKind::OutputTokens)?,
            ]),
        };
        let caps = run_cap.map(|run_cap| (run_cap, self.turn_cap(run_cap, enduring, findings)));

        let turn_seconds =
            self.policies.turn_seconds(runtime?, [timeout, enduring.map(|lease| lease.seconds)])?;
        Some(Budget { caps, enduring, turn_seconds })
    }

    fn timeout(&self, findings: &mut Findings) -> Option<Sourced<'a>> {
        let location = FieldLocation::new(self.run.meta.key, "/spec/timeout");
        let timeout = Some(self.run.spec.timeout).filter(|timeout| !timeout.is_empty())?;
        let seconds = whole_seconds(timeout);
        if seconds.is_none() {
            let field_error =
                FieldError::new(location, Expectation::Form(Form::Duration), Some(timeout));
            findings.add(TimeoutInvalid, location.object, About::NOTHING, field_error);
        }
        Some(location.sets(seconds?))
    }

    /// Checks an enduring run's numbers against the ceilings. The run gets what it asks for or is refused: its numbers
    /// are never trimmed to fit.
    fn lease(&self, findings: &mut Findings) -> Option<Lease<'a>> {
        let asked = self.run.spec.enduring?;
        let location = FieldLocation::new(self.run.meta.key, "/spec/enduring");
        let seconds = location.field("/leaseSeconds").sets(asked.lease_seconds);
        let turns = location.field("/maxTurns").sets(asked.turns);
        let caps = [
            location.field("/maxModelRequests").sets(asked.requests),
            location.field("/maxOutputTokens").sets(asked.output_tokens),
        ];
        let [requests, output_tokens] = caps;
        for ceiling in Ceilings::kinds() {
            let asked = match ceiling {
                CeilingKind::LeaseSeconds => seconds,
                CeilingKind::Turns => turns,
                CeilingKind::Requests => requests,
                CeilingKind::OutputTokens => output_tokens,
                // A run does not ask for this. It shortens every turn, in `turn_seconds`.
                CeilingKind::TurnSeconds => continue,
            };
            let about = About::NOTHING.asked_at(location.object, &asked.location);
            for max in self.policies.ceilings(ceiling).filter(|max| max.value >= 1) {
                findings.check(
                    AboveCeiling,
                    max.location.object,
                    about,
                    at_most(max.location, asked.value, max.value),
                );
            }
        }
        for cap in caps {
            findings.check(
                EnduringBudgetEmpty,
                location.object,
                About::NOTHING,
                at_least(cap.location, cap.value, 1),
            );
        }
        Some(Lease { seconds, turns, caps })
    }

    fn turn_cap(
        &self,
        run_cap: Caps<'a>,
        enduring: Option<Lease<'a>>,
        findings: &mut Findings,
    ) -> Caps<'a> {
        let [run_requests, run_tokens] = run_cap;
        let native = self.profile.and_then(native_turn_cap);
        match (
            self.request_tokens().filter(|tokens| tokens.value != DEFAULT_REQUEST_TOKENS),
            native,
            enduring,
        ) {
            (Some(tokens), _, _) => {
                let requests = native
                    .map_or(tokens.location.sets(DEFAULT_TURN_REQUESTS), |[requests, _]| requests);
                let turn_cap =
                    [requests, tokens.map(|tokens| tokens.saturating_mul(requests.value))];
                self.check_turn_fits(turn_cap, enduring, findings);
                turn_cap
            }
            (None, Some([requests, tokens]), _) => {
                [run_requests.min(requests), run_tokens.min(tokens)]
            }
            (None, None, Some(Lease { turns, .. })) => {
                run_cap.map(|cap| cap.map(|cap| (cap / turns.value.max(1)).max(1)))
            }
            (None, None, None) => run_cap,
        }
    }

    fn check_turn_fits(
        &self,
        turn_cap: Caps<'a>,
        enduring: Option<Lease<'a>>,
        findings: &mut Findings,
    ) {
        let [asked_requests, asked_tokens] =
            enduring.map_or([None; 2], |lease| lease.caps.map(Some));
        for ((needed, ceiling), asked) in
            turn_cap.into_iter().zip(CAP_CEILINGS).zip([asked_requests, asked_tokens])
        {
            let ceilings = self.policies.ceilings(ceiling).filter(|_| asked.is_none());
            let about = About::NOTHING.asked_at(needed.location.object, &needed.location);
            for cap in asked.into_iter().chain(ceilings).filter(|cap| cap.value >= 1) {
                findings.check(
                    TurnCapAboveRunCap,
                    cap.location.object,
                    about,
                    at_most(cap.location, needed.value, cap.value),
                );
            }
        }
    }

    fn request_tokens(&self) -> Option<Sourced<'a>> {
        let connection = self.connection?;
        Some(
            FieldLocation::new(connection.meta.key, "/spec/maxOutputTokens")
                .sets(connection.spec.request_tokens()),
        )
    }

    /// Warns if the turn cap is too small for the host, which wants it to pay for one request or, in an enduring run,
    /// for the whole tool loop.
    pub fn warn_of_small_turn_cap(&self, budget: &Budget<'a>, findings: &mut Findings) {
        let (Some((_, [requests, tokens])), Some(each)) = (budget.caps, self.request_tokens())
        else {
            return;
        };
        let tool_loop = budget.enduring.and(self.profile).and_then(|profile| profile.spec.json);
        let calls = tool_loop.map_or(1, |json| json.max_turns.min(requests.value));
        let subject = format_args!("{calls} x {}", each.value);
        let pays = at_least(tokens.location, tokens.value, calls.saturating_mul(each.value));
        findings.check(
            HostNeedsLargerTurnCap,
            tokens.location.object,
            About::subject(&subject),
            pays,
        );
    }
}

impl<'a> Intersection<'a> {
    pub fn check_ceilings(&self, class: Class, findings: &mut Findings) {
        let kinds = Ceilings::kinds()
            .filter(|kind| class != Class::Direct || !kind.definition().needs_model);
        for ceiling in kinds.flat_map(|kind| self.ceilings(kind)) {
            findings.check(
                CeilingTooLow,
                ceiling.location.object,
                About::NOTHING,
                at_least(ceiling.location, ceiling.value, 1),
            );
        }
    }

    /// Returns the length of a turn: the least of the ceiling, the runtime's timeout and `asked`, which holds the run's
    /// timeout and its lease.
    pub fn turn_seconds(
        &self,
        [runtime_millis, ..]: EffectiveLimits<'a>,
        asked: [Option<Sourced<'a>>; 2],
    ) -> Option<Sourced<'a>> {
        let others = [runtime_millis.map(|millis| millis / 1000)]
            .into_iter()
            .chain(asked.into_iter().flatten());
        Some(
            others
                .map(|seconds| seconds.map(|seconds| seconds.max(1)))
                .fold(self.lowest(CeilingKind::TurnSeconds)?, Sourced::min),
        )
    }
}

pub fn native_turn_cap<'a>(profile: &Object<'a, Profile<'a>>) -> Option<Caps<'a>> {
    let native = profile.spec.native?;
    let location = FieldLocation::new(profile.meta.key, "/spec/native");
    Some([
        location.field("/turnModelRequests").sets(native.requests),
        location.field("/turnOutputTokens").sets(native.output_tokens),
    ])
}

impl<'a> Budget<'a> {
    pub fn to_decision(&self, id: &'a str, now: i64) -> decision::Budget<'a> {
        let cap = |[requests, tokens]: Caps<'_>| Cap {
            requests: requests.value,
            output_tokens: tokens.value,
        };
        let none = Cap { requests: 0, output_tokens: 0 };
        decision::Budget {
            id,
            run_cap: self.caps.map_or(none, |(run, _)| cap(run)),
            turn_cap: self.caps.map_or(none, |(_, turn)| cap(turn)),
            max_turns: self.enduring.map_or(1, |lease| lease.turns.value),
            parent_deadline: self
                .enduring
                .map_or(0, |lease| now.saturating_add(lease.seconds.value)),
            turn_deadline: now.saturating_add(self.turn_seconds.value),
        }
    }

    pub fn sources(&self) -> Sources<'a> {
        let mut sources = vec![(Limit::TurnDeadline, self.turn_seconds.location)];
        if let Some(([run_requests, run_tokens], [turn_requests, turn_tokens])) = self.caps {
            sources.extend([
                (Limit::RunRequests, run_requests.location),
                (Limit::RunOutputTokens, run_tokens.location),
                (Limit::TurnRequests, turn_requests.location),
                (Limit::TurnOutputTokens, turn_tokens.location),
            ]);
        }
        if let Some(lease) = self.enduring {
            sources.extend([
                (Limit::MaxTurns, lease.turns.location),
                (Limit::ParentDeadline, lease.seconds.location),
            ]);
        }
        sources
    }
}
