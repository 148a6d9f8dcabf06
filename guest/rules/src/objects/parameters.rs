//! Checks a ModelConnection's `parameters`, which the gateway adds to every request.

use crate::api::{Form, Protocol};
use crate::field_error::{FieldError, FieldErrors, bytes, items, matches};
use crate::json::{Member, Path, Value};
use crate::pattern::{Pattern, is_lower_word};
use crate::protocol::ShapeChecker;

const MAX_DEPTH: usize = 3;

const NAME: Pattern = Pattern::new(Form::ParameterName, |name| {
    name.len() <= 64
        && name.starts_with(|first: char| first.is_ascii_lowercase())
        && is_lower_word(name, b"_")
});

/// The names that a connection may never set, because they would change what is asked or escape the output bound.
const BARRED: [&str; 14] = [
    "model",
    "messages",
    "system",
    "stream",
    "stream_options",
    "max_tokens",
    "max_completion_tokens",
    "n",
    "tools",
    "tool_choice",
    "functions",
    "function_call",
    "parallel_tool_calls",
    "user",
];

const TOP_NAME: Pattern =
    Pattern::new(Form::ParameterName, |name| NAME.admits(name) && !BARRED.contains(&name));

pub fn errors(parameters: &[Member<'_>]) -> FieldErrors {
    let mut errors = FieldErrors::default();
    errors.add(items("", parameters.len(), 0..=16));
    errors.add(bytes("", Value::Object(parameters).go_text().len(), 0..=2048));
    add_object_errors(parameters, 1, &Path::Root, &mut errors);
    errors
}

/// Returns an error for each parameter that the gateway would not forward. `allowed` lists further names that the
/// operator allows with any value, but it cannot allow a name in [`BARRED`].
pub fn forwarding_errors(
    parameters: &[Member<'_>],
    protocol: Protocol,
    allowed: &[String],
    output_bound: i64,
) -> FieldErrors {
    let mut errors = FieldErrors::default();
    let mut checker = ShapeChecker::new(output_bound);
    for &(name, value) in parameters {
        let checked = matches(Path::Root.member(name), name, TOP_NAME).and_then(|()| {
            if allowed.iter().any(|other| other == name) {
                return Ok(());
            }
            checker.check_top_level(protocol, name, value)
        });
        errors.add(checked.map_err(FieldError::without_found));
    }
    errors
}

fn add_object_errors(
    members: &[Member<'_>],
    depth: usize,
    path: &Path<'_>,
    errors: &mut FieldErrors,
) {
    for (name, value) in members {
        let path = path.member(name);
        errors.add(matches(path, name, if depth == 1 { TOP_NAME } else { NAME }));
        match value {
            Value::Object(_) if depth == MAX_DEPTH => {
                errors.add(Err(FieldError::unshown(path, Form::Shallow)))
            }
            Value::Object(members) => add_object_errors(members, depth + 1, &path, errors),
            Value::Array(list) if list.len() <= 8 && list.iter().all(is_scalar) => {}
            _ if is_scalar(value) => {}
            _ => errors.add(Err(FieldError::unshown(path, Form::ParameterValue))),
        }
    }
}

fn is_scalar(value: &Value<'_>) -> bool {
    match value {
        Value::Bool(_) | Value::Integer(_) | Value::Real(_) => true,
        Value::String(text) => text.len() <= 256 && !text.contains('\0'),
        Value::Null | Value::Array(_) | Value::Object(_) => false,
    }
}
