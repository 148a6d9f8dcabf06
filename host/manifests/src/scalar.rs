//! Reads a scalar that has no quotes as kubectl does. kubectl follows YAML 1.1, in which `yes` is true and `010` is
//! 8.

use std::borrow::Cow;

use crate::node::Value;

pub fn resolve(text: Cow<'_, str>) -> Value<'_> {
    typed(&text).unwrap_or(Value::Text(text))
}

/// Returns the scalar as a null, a boolean or a number, or `None` if it is a string.
pub fn typed(text: &str) -> Option<Value<'static>> {
    match text {
        "" | "~" | "null" | "Null" | "NULL" => Some(Value::Null),
        "y" | "Y" | "yes" | "Yes" | "YES" | "true" | "True" | "TRUE" | "on" | "On" | "ON" => {
            Some(Value::Bool(true))
        }
        "n" | "N" | "no" | "No" | "NO" | "false" | "False" | "FALSE" | "off" | "Off" | "OFF" => {
            Some(Value::Bool(false))
        }
        _ if !text.starts_with(|first: char| {
            first.is_ascii_digit() || matches!(first, '+' | '-' | '.')
        }) =>
        {
            None
        }
        ".nan" | ".NaN" | ".NAN" => Some(Value::NotJson),
        _ if matches!(unsigned(text), ".inf" | ".Inf" | ".INF") => Some(Value::NotJson),
        _ if text.starts_with("._") => None,
        _ => {
            let digits =
                if text.contains('_') { Cow::from(text.replace('_', "")) } else { text.into() };
            integer(&digits).or_else(|| real(&digits))
        }
    }
}

fn unsigned(text: &str) -> &str {
    text.strip_prefix(['+', '-']).unwrap_or(text)
}

fn integer(text: &str) -> Option<Value<'static>> {
    let (radix, digits) = match unsigned(text).split_at_checked(2) {
        Some(("0x" | "0X", digits)) => (16, digits),
        Some(("0o" | "0O", digits)) => (8, digits),
        Some(("0b" | "0B", digits)) => (2, digits),
        _ if unsigned(text).starts_with('0') => (8, unsigned(text)),
        _ => (10, unsigned(text)),
    };
    let magnitude =
        i128::from(u64::from_str_radix(digits, radix).ok().filter(|_| !digits.starts_with('+'))?);
    let number = if text.starts_with('-') { -magnitude } else { magnitude };
    Some(i64::try_from(number).map_or(Value::Real(number as f64), Value::Integer))
}

fn real(text: &str) -> Option<Value<'static>> {
    // Rust also reads `inf` and `nan`, which are not finite; kubectl leaves an overflow as a string.
    let number = text.parse::<f64>().ok().filter(|number| number.is_finite())?;
    // kubectl writes 4.0 as 4.
    let is_whole = number.fract() == 0.0 && number.abs() < i64::MAX as f64;
    Some(if is_whole { Value::Integer(number as i64) } else { Value::Real(number) })
}
