//! Reads the body of a prepare call, which holds a decision and the material that is needed to run it.

use bumpalo::Bump;

use crate::api::{Check, Failure, Reason};
use crate::decision::{Decision, ValidDecision};
use crate::field_error::{FieldError, Verdict, bytes, equal};
use crate::json::{Document, Fields, MAX_DOCUMENT_BYTES, Parser, Reading, Shape, Value};
use crate::objects::Spec;
use crate::objects::catalogue::{Profile, RuntimeLimits, Tool};

pub const OPERATION_VERSION: &str = "sympozium.ai/celln-prepared-operation-v1";
/// The path of the material within a prepare body. A refusal's path starts either here or at the decision.
pub const EXECUTION: &str = "/operation/resolution/execution";

pub struct Body<'a> {
    pub document: Document<'a>,
    pub decision: ValidDecision<'a>,
    pub material: Material<'a>,
}

/// The members of the operation's `execution` object that the rules read.
pub struct Material<'a> {
    pub json: Value<'a>,
    pub payload: &'a str,
    pub persona: &'a str,
    pub profile_name: &'a str,
    pub profile_uid: &'a str,
    pub profile: Profile<'a>,
    pub limits: RuntimeLimits<'a>,
    pub tools: Vec<(&'a str, Tool<'a>)>,
    pub request_tokens: Option<i64>,
    pub turn_uid: Option<&'a str>,
}

impl<'a> Body<'a> {
    pub fn parse(text: &'a [u8], arena: &'a Bump) -> Result<Self, Failure> {
        // An error does not show the value that it found, because a misplaced value may be part of a prompt.
        let unshown = |field_error| FieldError { found: None, ..field_error };
        bytes("", text.len(), 0..=MAX_DOCUMENT_BYTES)
            .or_refuse(Check::PreparedSize, Reason::CredSizeExceeded)?;
        let document = Parser::new(arena)
            .strict(text)
            .map_err(unshown)
            .or_refuse(Check::PreparedShape, Reason::CredMalformed)?;
        let json = document.value;
        Reading::of(json, Shape::Exact, |body| {
            [body.members("operation"), body.members("decision")]
        })
        .finish()
        .map_err(unshown)
        .or_refuse(Check::PreparedShape, Reason::CredMalformed)?;

        let version = json.at("/operation/apiVersion").as_str().unwrap_or_default();
        let material = equal("/operation/apiVersion", version, OPERATION_VERSION)
            .and_then(|()| {
                let execution = json.at(EXECUTION);
                let reading =
                    Reading::of(execution, Shape::Open, |fields| Material::read(execution, fields));
                reading.finish().map_err(|field_error| unshown(field_error).under(EXECUTION))
            })
            .or_refuse(Check::PreparedForm, Reason::ProtocolUnsupported)?;
        let decision = Decision::from_json(json.at("/decision")).map_err(as_preparation)?;
        Ok(Self { document, decision, material })
    }
}

impl<'a> Material<'a> {
    fn read(json: Value<'a>, fields: &mut Fields<'a, '_>) -> Self {
        Self {
            json,
            payload: fields.text("payload"),
            persona: fields.text("systemPrompt"),
            profile_name: fields.text("profileName"),
            profile_uid: fields.text("profileUid"),
            profile: fields.object("profileSpec", Profile::read),
            limits: fields.object("runtimeLimits", RuntimeLimits::read),
            tools: fields
                .objects("tools", |tool| (tool.text("name"), tool.object("spec", Tool::read))),
            request_tokens: fields.nullable("requestOutputTokens", Fields::integer),
            turn_uid: Some(fields.text("turnUid")).filter(|uid| !uid.is_empty()),
        }
    }
}

/// Gives the refusal of a decision one of prepare's own reasons. The usual reasons describe a credential, and a prepare
/// call has none.
fn as_preparation(mut failure: Failure) -> Failure {
    if let Failure::Refused(refusal) = &mut failure
        && !matches!(refusal.reason, Reason::LimitOutOfRange | Reason::RouteMismatch)
    {
        refusal.reason = Reason::ProtocolUnsupported;
    }
    failure
}
