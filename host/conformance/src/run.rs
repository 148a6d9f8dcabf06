//! Puts each case to the component, and compares the answer with the expected one.

use std::collections::HashMap;
use std::fmt::Display;

use celln_authz::{Amount, Component, Error, Fault, Issue, Reservation, Verifier, sha256};
use serde::Serialize;

use crate::Cases;
use crate::cases::{Decision, Evaluator, Sequence, Vector};

/// A verdict as the contract writes it.
#[derive(Debug, Serialize)]
pub struct Answer {
    /// The verdict, which is `accept`, `reject` or `recover`.
    pub outcome: &'static str,
    /// The contract's code for a refusal or a recovery.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reason: Option<&'static str>,
}

impl Answer {
    /// Converts the result of a call into the contract's form.
    ///
    /// # Errors
    /// Returns the error itself if it is a mistake or a fault, because those are no verdict.
    pub fn of<T>(result: &Result<T, Error>) -> Result<Self, &Error> {
        match result {
            Ok(_) => Ok(Self { outcome: "accept", reason: None }),
            Err(Error::Refused(refusal)) => {
                Ok(Self { outcome: "reject", reason: Some(refusal.reason.name()) })
            }
            Err(Error::Recovered) => {
                Ok(Self { outcome: "recover", reason: Some(Error::ADMISSION_REPLAY) })
            }
            Err(other) => Err(other),
        }
    }
}

/// The result of one case, or one error in the bundle itself.
#[derive(Debug, Serialize)]
pub struct Report {
    /// The name of the case, or of the file or decision that is wrong.
    pub name: String,
    /// The component's answer to a vector.
    #[serde(flatten)]
    pub answer: Option<Answer>,
    /// Whether the component gave the expected answer.
    pub passed: bool,
    /// The reason why the case failed.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub message: Option<String>,
}

impl Report {
    fn new(name: &str, answer: Option<Answer>, failure: Option<String>) -> Self {
        Self { name: name.into(), answer, passed: failure.is_none(), message: failure }
    }

    pub(crate) fn failed(name: &str, message: impl Display) -> Self {
        Self::new(name, None, Some(message.to_string()))
    }
}

impl Cases {
    /// Runs every vector and then every ledger sequence, and returns a report for each.
    ///
    /// # Errors
    /// Returns a [`Fault`] if the host cannot finish a call of the component.
    pub fn run(&self, verifier: &Verifier) -> Result<Vec<Report>, Fault> {
        let vectors = self.vectors.iter().map(|vector| self.run_vector(vector, verifier));
        let sequences =
            self.sequences().iter().map(|sequence| run_sequence(sequence, verifier.component()));
        vectors.chain(sequences).collect()
    }

    /// Returns a failed report for each decision whose bytes or digests the component does not reproduce.
    pub(crate) fn reproduce_digests(&self, component: &Component) -> Result<Vec<Report>, Fault> {
        let mut reports = Vec::new();
        for (reference, Decision { canonical, request_canonical }) in &self.decisions {
            let decision = serde_json::from_str::<serde_json::Value>(canonical).unwrap_or_default();
            let request_digest = decision
                .get("requestDigest")
                .and_then(serde_json::Value::as_str)
                .unwrap_or_default();
            for (member, text, digest) in [
                ("canonical", canonical, reference.as_str()),
                ("requestCanonical", request_canonical, request_digest),
            ] {
                if !unless_fault(component.canonicalize(text))?
                    .is_ok_and(|again| again.text == *text && again.digest == digest)
                {
                    reports.push(Report::failed(
                        reference,
                        format!("its `{member}` is not the canonical text of {digest}"),
                    ));
                }
            }
        }
        Ok(reports)
    }

    fn run_vector(&self, vector: &Vector, verifier: &Verifier) -> Result<Report, Fault> {
        let Vector { name, decision_ref, expect, .. } = vector;
        let decision = self.decisions.get(decision_ref).map(|decision| &decision.canonical);
        let Some(decision) = decision.filter(|text| sha256(text) == *decision_ref) else {
            return Ok(Report::failed(name, format!("no decision has the digest {decision_ref}")));
        };
        let result = unless_fault(match &vector.evaluator {
            Evaluator::Verify { credential, verify } => {
                verifier.verify(credential, decision, &(**verify).clone().into()).map(drop)
            }
            Evaluator::Resolver { resolver } => {
                verifier.component().recheck(decision, &resolver.into())
            }
            Evaluator::Issue { issue } => match issue.operation.parse() {
                Ok(operation) => {
                    let issue = Issue {
                        expires_at: issue.exp,
                        ..Issue::new("conformance", operation, issue.now)
                    };
                    verifier.component().check_issue(decision, issue)
                }
                Err(unknown) => return Ok(Report::failed(name, unknown)),
            },
        })?;
        let answer = match Answer::of(&result) {
            Ok(answer) => answer,
            Err(mistake) => return Ok(Report::failed(name, mistake)),
        };
        let reason = expect.reason.as_deref().filter(|reason| !reason.is_empty());
        let failure = ((answer.outcome, answer.reason) != (&expect.outcome, reason)).then(|| {
            let got = result.as_ref().err().map_or("accept".into(), ToString::to_string);
            format!("expected {}, but got {got}", reason.unwrap_or(&expect.outcome))
        });
        Ok(Report::new(name, Some(answer), failure))
    }
}

fn run_sequence(sequence: &Sequence, component: &Component) -> Result<Report, Fault> {
    const NOTHING: Amount = Amount { requests: 0, output_tokens: 0 };
    let mut run = NOTHING;
    let mut turns = HashMap::new();
    let mut digests = HashMap::new();
    for (number, action) in (1..).zip(&sequence.actions) {
        let pair = (&action.turn_id, &action.id);
        let result = component.reserve(&Reservation {
            run_cap: sequence.run_cap,
            turn_cap: sequence.turn_cap,
            run_reserved: run,
            turn_reserved: turns.get(&action.turn_id).copied().unwrap_or(NOTHING),
            known_digest: digests.get(&pair).cloned(),
            digest: action.digest.clone(),
            output_tokens: action.reserve_output,
        });
        let got = match unless_fault(result)? {
            Ok(charge) => {
                run = charge.run;
                turns.insert(&action.turn_id, charge.turn);
                digests.insert(pair, action.digest.clone());
                "accept"
            }
            Err(Error::Recovered) => "recover",
            Err(Error::Refused(refusal)) => refusal.reason.name(),
            Err(Error::Mistake(_) | Error::Fault(_)) => "error",
        };
        if got != action.expect {
            return Ok(Report::failed(
                &sequence.name,
                format!("action {number}: expected {}, but got {got}", action.expect),
            ));
        }
    }
    Ok(Report::new(
        &sequence.name,
        None,
        sequence.actions.is_empty().then(|| "it has no actions".into()),
    ))
}

/// Separates a fault of the host from the other results. A fault says nothing about a case, so it ends the whole run.
fn unless_fault<T>(result: Result<T, Error>) -> Result<Result<T, Error>, Fault> {
    match result {
        Err(Error::Fault(fault)) => Err(fault),
        other => Ok(other),
    }
}
