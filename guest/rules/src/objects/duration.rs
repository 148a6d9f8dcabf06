//! Parses Go's duration syntax, as in `90s`, `1m30s` and `1.5h`.

const SECOND: u64 = 1_000_000_000;

/// Returns the duration in whole seconds, rounded toward zero, or `None` where Go's `time.ParseDuration` fails.
pub fn whole_seconds(text: &str) -> Option<i64> {
    let mut rest = text.strip_prefix(['+', '-']).unwrap_or(text);
    if rest == "0" {
        return Some(0);
    }
    let mut nanoseconds = 0_u64;
    loop {
        let is_numeric = |character: char| character.is_ascii_digit() || character == '.';
        let (number, tail) = rest.split_at(rest.find(|character| !is_numeric(character))?);
        let (unit, tail) = tail.split_at(tail.find(is_numeric).unwrap_or(tail.len()));
        nanoseconds = nanoseconds.checked_add(term(number, unit)?)?;
        rest = tail;
        if rest.is_empty() {
            break;
        }
    }
    let signed = if text.starts_with('-') { -i128::from(nanoseconds) } else { nanoseconds.into() };
    Some(i64::try_from(signed).ok()? / SECOND.cast_signed())
}

fn term(number: &str, unit: &str) -> Option<u64> {
    let unit = match unit {
        "ns" => 1,
        "us" | "\u{b5}s" | "\u{3bc}s" => 1_000,
        "ms" => 1_000_000,
        "s" => SECOND,
        "m" => 60 * SECOND,
        "h" => 3600 * SECOND,
        _ => return None,
    };
    let (whole, fraction) = number.split_once('.').unwrap_or((number, ""));
    if (whole.is_empty() && fraction.is_empty()) || fraction.contains('.') {
        return None;
    }
    let value = |digits: &str| if digits.is_empty() { Some(0) } else { digits.parse::<u64>().ok() };
    // Digits after the eighteenth are dropped, because they are worth less than a nanosecond.
    let fraction = fraction.get(..18).unwrap_or(fraction);
    let scale = 10_u128.pow(fraction.len().try_into().ok()?);
    let part = u128::from(value(fraction)?) * u128::from(unit) / scale;
    value(whole)?.checked_mul(unit)?.checked_add(part.try_into().ok()?)
}
