//! Checks the body of a model call. A refusal names a member by its path, and never shows its value.

use std::collections::BTreeMap;

use bumpalo::Bump;
use serde_json::value::RawValue;

use crate::api::{BodyRules, Check, Failure, Form, ModelRequest, Protocol, Reason};
use crate::field_error::{
    Checked, FieldError, Verdict, absent, between, bytes, equal, flag, present, signed,
};
use crate::json::{
    Fields, MAX_DOCUMENT_BYTES, MAX_SAFE_INTEGER, Member, Parser, Path, Reading, Shape, Value,
};
use crate::objects::parameters;
use crate::protocol::{MAX_COMPLETION_TOKENS, MAX_TOKENS, ShapeChecker};

pub fn check_model_request(json: &[u8], rules: &BodyRules) -> Result<ModelRequest, Failure> {
    use Reason::*;
    let protocol = Protocol::named("/protocol", &rules.protocol)
        .or_refuse(Check::BodyShape, ModelProtocolUnsupported)?;
    bytes("", json.len(), 0..=MAX_DOCUMENT_BYTES)
        .or_refuse(Check::BodySize, ModelRequestMalformed)?;
    let arena = Bump::new();
    let mut parser = Parser::new(&arena);
    let parameters = parser
        .with_any_number(rules.connection.parameters.as_bytes())
        .or_mistake("rules")?
        .members();

    let body = (Body::read(&mut parser, json, protocol).map_err(FieldError::without_found))
        .or_refuse(Check::BodyShape, ModelRequestMalformed)?;
    flag("/stream", body.streams, false).or_refuse(Check::BodyShape, ModelStreamingUnsupported)?;
    let has_completion_bound = protocol.definition().has_completion_bound;
    let is_misnamed = body.max_completion_tokens.is_some()
        && (body.max_tokens.is_some() || !has_completion_bound);
    absent("/max_completion_tokens", is_misnamed)
        .or_refuse(Check::BodyShape, ModelRequestMalformed)?;
    let (output_tokens, has_media) =
        (body.check_authority(rules, protocol, parameters).map_err(FieldError::without_found))
            .or_refuse(Check::BodyAuthority, ModelAuthForbidden)?;
    parameters::forwarding_errors(parameters, protocol, &rules.allowed_parameters, output_tokens)
        .first()
        .or_refuse(Check::Parameters, ModelAuthForbidden)?;

    let renames = has_completion_bound && rules.rename_max_tokens;
    let bound = (if renames { MAX_COMPLETION_TOKENS } else { MAX_TOKENS }, output_tokens.into());
    Ok(ModelRequest {
        protocol,
        canonical: body.request.compact(),
        output_tokens,
        has_media,
        body: forwarded(json, bound, parameters).or_mistake("json")?,
    })
}

/// Returns the body to send to the provider. The caller's members keep their text and their order, because a model
/// fills a schema in the order of its properties. The output bound is sent under the name that the origin obeys, and
/// `n` is dropped because newer models refuse even `n: 1`.
fn forwarded(
    json: &[u8],
    bound: Member<'_>,
    parameters: &[Member<'_>],
) -> Result<String, FieldError> {
    let members: BTreeMap<String, &RawValue> =
        serde_json::from_slice(json).map_err(|_| FieldError::unshown("", Form::Json))?;
    let mut members = Vec::from_iter(members.iter().map(|(name, value)| (name, value.get())));
    // Each value is a slice of the input, so its address gives its position.
    members.sort_unstable_by_key(|(_, value)| value.as_ptr());

    let mut text = String::with_capacity(json.len() + 256);
    let mut write = |name: &str, value: &str| {
        text.push(if text.is_empty() { '{' } else { ',' });
        text.extend([&Value::from(name).compact(), ":", value]);
    };
    for (name, value) in members {
        match name.as_str() {
            MAX_TOKENS | MAX_COMPLETION_TOKENS if value != "null" => {
                write(bound.0, &bound.1.compact());
            }
            MAX_TOKENS | MAX_COMPLETION_TOKENS | "n" => {}
            name => write(name, value),
        }
    }
    parameters.iter().for_each(|(name, value)| write(name, &value.compact()));
    text.push('}');
    Ok(text)
}

/// The members of a request that the rules read by name. A null counts as absent, as it does for the providers.
struct Body<'a> {
    request: Value<'a>,
    model: &'a str,
    streams: bool,
    choices: Option<i64>,
    max_tokens: Option<i64>,
    max_completion_tokens: Option<i64>,
}

impl<'a> Body<'a> {
    fn read(
        parser: &mut Parser<'a>,
        json: &'a [u8],
        protocol: Protocol,
    ) -> Result<Self, FieldError> {
        let request = parser
            .with_any_number(json)
            .map_err(|field_error| field_error.under(parser.error_path()))?;
        let mut names = request.members().iter().map(|(name, _)| *name);
        if let Some(name) = names.find(|name| protocol.member(name).is_none()) {
            return Err(FieldError::unshown(Path::Root.member(name), Form::HarmlessName));
        }
        check_exact_numbers(request, &Path::Root)?;
        let body = Reading::of(request, Shape::Open, |fields| {
            fields.items("tools");
            Self {
                request,
                model: fields.text("model"),
                streams: fields.flag("stream"),
                choices: fields.nullable("n", Fields::integer),
                max_tokens: fields.nullable(MAX_TOKENS, Fields::integer),
                max_completion_tokens: fields.nullable(MAX_COMPLETION_TOKENS, Fields::integer),
            }
        });
        body.finish()
    }

    /// Checks that the request asks for no more than its route allows. Returns the output bound, which is never
    /// clamped, and whether the request holds inline media.
    fn check_authority(
        &self,
        rules: &BodyRules,
        protocol: Protocol,
        parameters: &[Member<'_>],
    ) -> Result<(i64, bool), FieldError> {
        equal("/model", self.model, &rules.model)?;
        present("/messages", !self.request.at("/messages").is_null())?;
        between("/n", self.choices.unwrap_or(1), 1..=1)?;
        let (name, tokens) = match (self.max_tokens, self.max_completion_tokens) {
            (Some(tokens), _) => (MAX_TOKENS, tokens),
            (None, Some(tokens)) => (MAX_COMPLETION_TOKENS, tokens),
            (None, None) => return Err(FieldError::unshown("/max_tokens", Form::Present)),
        };
        let most = rules.connection.request_tokens.min(signed(rules.turn_tokens));
        between(Path::Root.member(name), tokens, 1..=most)?;
        for (name, _) in parameters {
            absent(Path::Root.member(name), self.request.get(name).is_some())?;
        }
        let mut checker = ShapeChecker::new(tokens);
        for &(name, value) in self.request.members() {
            checker.check_top_level(protocol, name, value)?;
        }
        Ok((tokens, checker.has_media))
    }
}

/// Checks that no number is outside the safe integer range. The canonical form would alter such an integer, so two
/// requests could get one digest. Every number outside that range is whole, however it is written.
fn check_exact_numbers(value: Value<'_>, path: &Path<'_>) -> Checked {
    match value {
        Value::Integer(number) if number.unsigned_abs() <= MAX_SAFE_INTEGER => Ok(()),
        Value::Real(number) if number.abs() <= MAX_SAFE_INTEGER as f64 => Ok(()),
        Value::Integer(_) | Value::Real(_) => Err(FieldError::unshown(path, Form::ExactNumber)),
        Value::Array(items) => (items.iter().enumerate())
            .try_for_each(|(index, item)| check_exact_numbers(*item, &path.item(index))),
        other => (other.members().iter())
            .try_for_each(|(name, value)| check_exact_numbers(*value, &path.member(name))),
    }
}
