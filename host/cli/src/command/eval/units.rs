//! Numbers as people read them. Nothing is rounded.

pub fn seconds(seconds: i64) -> String {
    in_largest_unit(seconds, &[(3600, "h"), (60, "min")], "s")
}

pub fn millis(millis: i64) -> String {
    if millis % 1000 == 0 { seconds(millis / 1000) } else { format!("{millis} ms") }
}

pub fn bytes(bytes: i64) -> String {
    in_largest_unit(bytes, &[(1 << 20, "MiB"), (1 << 10, "KiB")], "B")
}

fn in_largest_unit(number: i64, units: &[(i64, &str)], smallest: &str) -> String {
    let (size, unit) =
        units.iter().copied().find(|(size, _)| number % size == 0).unwrap_or((1, smallest));
    format!("{} {unit}", number / size)
}
