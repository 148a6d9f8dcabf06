//! The body of a model call. Nothing of a prompt goes into a refusal.

use bumpalo::Bump;

use crate::api::{BodyRules, Check, Expectation, Failure, Form, ModelRequest, Reason};
use crate::decision::MODEL_PROTOCOLS;
use crate::flaw::{
    Checked, Flaw, Verdict, absent, any_of, between, bytes, equal, flag, one_of, present, signed,
};
use crate::json::{
    Fields, MAX_DOCUMENT_BYTES, MAX_SAFE_INTEGER, Member, Parser, Path, Reading, Shape, Value,
};

const MAX_TOKENS: &str = "max_tokens";
const MAX_COMPLETION_TOKENS: &str = "max_completion_tokens";

/// The names that are passed on as they are.
const OTHER_NAMES: [&str; 14] = [
    "system",
    "temperature",
    "top_p",
    "top_k",
    "stop",
    "stop_sequences",
    "tool_choice",
    "parallel_tool_calls",
    "response_format",
    "seed",
    "frequency_penalty",
    "presence_penalty",
    "user",
    "metadata",
];

pub fn check_model_request(json: &[u8], rules: &BodyRules) -> Result<ModelRequest, Failure> {
    use Reason::*;
    one_of("/protocol", &rules.protocol, &MODEL_PROTOCOLS)
        .or_refuse(Check::BodyShape, ModelProtocolUnsupported)?;
    bytes("", json.len(), 0..=MAX_DOCUMENT_BYTES)
        .or_refuse(Check::BodySize, ModelRequestMalformed)?;
    let arena = Bump::new();
    let mut parser = Parser::new(&arena);
    let parameters =
        parser.with_any_number(rules.connection.parameters.as_bytes()).or_blame("rules")?.members();
    let is_openai = rules.protocol == "openai-chat";

    let (request, body) =
        read(&mut parser, json).or_refuse(Check::BodyShape, ModelRequestMalformed)?;
    flag("/stream", body.streams, false).or_refuse(Check::BodyShape, ModelStreamingUnsupported)?;
    absent(
        "/max_completion_tokens",
        body.max_completion_tokens.is_some() && (body.max_tokens.is_some() || !is_openai),
    )
    .or_refuse(Check::BodyShape, ModelRequestMalformed)?;
    let (bound_name, output_tokens) = (body.check_authority(rules, is_openai))
        .and_then(|bound| {
            parameters
                .iter()
                .try_for_each(|(name, _)| {
                    absent(Path::Root.member(name), request.get(name).is_some())
                })
                .map(|()| bound)
        })
        .or_refuse(Check::BodyAuthority, ModelAuthForbidden)?;

    let bound_name =
        if is_openai && rules.rename_max_tokens { MAX_COMPLETION_TOKENS } else { bound_name };
    // The messages are most of both texts, so each member is written once.
    let write = |(name, value): &Member<'_>| Value::Object(&[(*name, *value)]).compact();
    let own: Vec<_> = request.members().iter().map(|member| (member.0, write(member))).collect();
    let added: Vec<_> = parameters
        .iter()
        .chain([&(bound_name, output_tokens.into())])
        .map(|member| (member.0, write(member)))
        .collect();
    let kept =
        own.iter().filter(|(name, _)| !matches!(*name, "n" | MAX_TOKENS | MAX_COMPLETION_TOKENS));
    let mut sent: Vec<_> = kept.chain(&added).collect();
    // These names are ASCII, so this is the canonical order.
    sent.sort_unstable_by_key(|(name, _)| *name);
    Ok(ModelRequest {
        canonical: joined(own.iter()),
        output_tokens,
        body: joined(sent.into_iter()),
    })
}

/// One object, from objects of one member each.
fn joined<'t>(objects: impl Iterator<Item = &'t (&'t str, String)>) -> String {
    let members = objects.filter_map(|(_, text)| text.strip_prefix('{')?.strip_suffix('}'));
    ["{", &Vec::from_iter(members).join(","), "}"].concat()
}

/// A null counts as absent, as it does for the providers.
struct Body<'a> {
    model: &'a str,
    has_messages: bool,
    streams: bool,
    choices: Option<i64>,
    max_tokens: Option<i64>,
    max_completion_tokens: Option<i64>,
    tools: &'a [Value<'a>],
}

fn read<'a>(parser: &mut Parser<'a>, json: &'a [u8]) -> Result<(Value<'a>, Body<'a>), Flaw> {
    // A repeated name or a value of the wrong type may be part of a prompt.
    let unshown = |flaw| Flaw { found: None, ..flaw };
    let request = parser.with_any_number(json).map_err(unshown)?;
    if has_unsafe_integer(request) {
        return Err(Flaw::new("", Expectation::AtMost(signed(MAX_SAFE_INTEGER)), None));
    }
    let body = Reading::of(request, Shape::Closed, |fields| {
        OTHER_NAMES.iter().for_each(|name| _ = fields.any(name));
        Body {
            model: fields.text("model"),
            has_messages: !fields.any("messages").is_null(),
            streams: fields.flag("stream"),
            choices: fields.nullable("n", Fields::integer),
            max_tokens: fields.nullable(MAX_TOKENS, Fields::integer),
            max_completion_tokens: fields.nullable(MAX_COMPLETION_TOKENS, Fields::integer),
            tools: fields.items("tools"),
        }
    });
    Ok((request, body.finish().map_err(unshown)?))
}

impl Body<'_> {
    /// Returns the output bound, which is never clamped, and its name.
    fn check_authority(
        &self,
        rules: &BodyRules,
        is_openai: bool,
    ) -> Result<(&'static str, i64), Flaw> {
        equal("/model", self.model, &rules.model)?;
        present("/messages", self.has_messages)?;
        between("/n", self.choices.unwrap_or(1), 1..=1)?;
        let bound = self
            .max_completion_tokens
            .map(|tokens| (MAX_COMPLETION_TOKENS, tokens))
            .or(self.max_tokens.map(|tokens| (MAX_TOKENS, tokens)));
        let (name, tokens) = bound.ok_or_else(|| Flaw::unshown("/max_tokens", Form::Present))?;
        between(
            Path::Root.member(name),
            tokens,
            1..=rules.connection.request_tokens.min(signed(rules.turn_tokens)),
        )?;
        self.tools
            .iter()
            .enumerate()
            .try_for_each(|(index, tool)| check_tool(index, *tool, is_openai))?;
        Ok((name, tokens))
    }
}

/// A tool that the provider runs would escape the output bound and the HTTPS limits.
fn check_tool(index: usize, tool: Value<'_>, is_openai: bool) -> Checked {
    let expected = if is_openai { "function" } else { "custom" };
    let is_callers = match tool.get("type").unwrap_or_default() {
        Value::Null => !is_openai && matches!(tool, Value::Object(_)),
        kind => kind.as_str() == Some(expected),
    };
    if is_callers {
        Ok(())
    } else {
        Err(Flaw::new(format_args!("/tools/{index}/type"), any_of([expected]), None))
    }
}

/// Encoding would alter one. Every number past the safe range is whole, however it is written.
fn has_unsafe_integer(value: Value<'_>) -> bool {
    match value {
        Value::Integer(number) => number.unsigned_abs() > MAX_SAFE_INTEGER,
        Value::Real(number) => number.abs() > MAX_SAFE_INTEGER as f64,
        Value::Array(items) => items.iter().copied().any(has_unsafe_integer),
        other => other.members().iter().any(|(_, value)| has_unsafe_integer(*value)),
    }
}
