//! Converts a credential's claims from and to JSON.

use bumpalo::Bump;

use super::jws::read_exactly;
use crate::api::{Check, Failure, Reason};
use crate::field_error::{Checked, Verdict, at_least, characters};
use crate::json::{Value, object};

pub const API_VERSION: &str = "celln.sympozium.ai/authorisation-credential-v1";
pub const ISSUER: &str = "sympozium-control-plane";

pub struct Claims {
    pub api_version: String,
    pub issuer: String,
    pub audience: String,
    pub operation: String,
    pub issued_at: i64,
    pub not_before: i64,
    pub expires_at: i64,
    pub jti: String,
    pub decision_digest: String,
    pub budget_id: String,
    pub subject: Subject,
}

pub struct Subject {
    pub run_uid: String,
    pub parent_incarnation: Option<String>,
    pub turn_id: Option<String>,
}

impl Claims {
    /// Reads the claims and runs the `claims-shape` check on them.
    pub fn read(value: Value<'_>) -> Result<Self, Failure> {
        let claims = read_exactly(value, Check::ClaimsShape, |claims| Self {
            api_version: claims.text("apiVersion").into(),
            audience: claims.text("aud").into(),
            budget_id: claims.text("budgetId").into(),
            decision_digest: claims.text("decisionDigest").into(),
            expires_at: claims.integer("exp"),
            issued_at: claims.integer("iat"),
            issuer: claims.text("iss").into(),
            jti: claims.text("jti").into(),
            not_before: claims.integer("nbf"),
            operation: claims.text("operation").into(),
            subject: claims.object("subject", |subject| Subject {
                parent_incarnation: subject.nullable_text("parentIncarnation").map(Into::into),
                run_uid: subject.text("runUid").into(),
                turn_id: subject.nullable_text("turnId").map(Into::into),
            }),
        })?;
        claims.check_ranges().or_refuse(Check::ClaimsShape, Reason::CredMalformed)?;
        Ok(claims)
    }

    pub fn check_ranges(&self) -> Checked {
        characters("/jti", &self.jti, 16..=128)?;
        at_least("/iat", self.issued_at, 1)?;
        at_least("/nbf", self.not_before, 1)?;
        at_least("/exp", self.expires_at, 1)
    }

    pub fn to_json<'a>(&'a self, arena: &'a Bump) -> Value<'a> {
        object!(arena, {
            "apiVersion": self.api_version.as_str(),
            "aud": self.audience.as_str(),
            "budgetId": self.budget_id.as_str(),
            "decisionDigest": self.decision_digest.as_str(),
            "exp": self.expires_at,
            "iat": self.issued_at,
            "iss": self.issuer.as_str(),
            "jti": self.jti.as_str(),
            "nbf": self.not_before,
            "operation": self.operation.as_str(),
            "subject": object!(arena, {
                "parentIncarnation": self.subject.parent_incarnation.as_deref(),
                "runUid": self.subject.run_uid.as_str(),
                "turnId": self.subject.turn_id.as_deref(),
            }),
        })
    }
}
