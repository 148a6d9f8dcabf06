//! Formats limits in the units that people read. Nothing is rounded.

use celln_authz::Limit;

/// Returns a short name for a limit, and its value with a unit. For a deadline, `value` is a length of time.
pub fn show(limit: Limit, value: i64) -> (&'static str, String) {
    use Limit::*;
    match limit {
        RunRequests => ("requests", value.to_string()),
        RunOutputTokens => ("output tokens", value.to_string()),
        ParentDeadline => ("lease", seconds(value)),
        MaxTurns => ("turns", value.to_string()),
        TurnRequests => ("turn requests", value.to_string()),
        TurnOutputTokens => ("turn tokens", value.to_string()),
        TurnDeadline => ("turn time", seconds(value)),
        RuntimeTimeout | ToolTimeout => ("time", millis(value)),
        RuntimeMemory | ToolMemory => ("memory", bytes(value)),
        RuntimeTaskBytes => ("task", bytes(value)),
        RuntimeOutputBytes | ToolOutputBytes => ("output", bytes(value)),
        ToolArgumentBytes => ("arguments", bytes(value)),
        ArtifactOperations => ("operations", value.to_string()),
        ArtifactFiles => ("files", value.to_string()),
        ArtifactFileBytes => ("file size", bytes(value)),
        ArtifactTotalBytes => ("total size", bytes(value)),
        HttpsHosts => ("hosts", String::new()),
        HttpsRequests => ("fetches", value.to_string()),
        HttpsResponseBytes => ("fetch size", bytes(value)),
        HttpsTimeout => ("fetch time", millis(value)),
    }
}

fn seconds(seconds: i64) -> String {
    in_largest_unit(seconds, &[(3600, "h"), (60, "min")], "s")
}

fn millis(millis: i64) -> String {
    if millis % 1000 == 0 { seconds(millis / 1000) } else { format!("{millis} ms") }
}

fn bytes(bytes: i64) -> String {
    in_largest_unit(bytes, &[(1 << 20, "MiB"), (1 << 10, "KiB")], "B")
}

fn in_largest_unit(number: i64, units: &[(i64, &str)], smallest: &str) -> String {
    let (size, unit) =
        units.iter().copied().find(|(size, _)| number % size == 0).unwrap_or((1, smallest));
    format!("{} {unit}", number / size)
}
