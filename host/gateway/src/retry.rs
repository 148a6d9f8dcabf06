//! When to try a call again. Only a call on which the provider certainly did no work is tried again.

use std::time::{Duration, SystemTime};

use axum::http::HeaderMap;

pub const MAX_ATTEMPTS: u32 = 5;
const FIRST_DELAY: Duration = Duration::from_millis(250);

/// Returns whether a status says that the provider is rate-limiting us or is overloaded.
pub fn is_turned_away(status: u16) -> bool {
    matches!(status, 429 | 529)
}

/// Returns the wait after this many failed attempts, for when the provider has named none. The wait doubles each time,
/// and is cut by up to a quarter at random so that calls which failed together do not return together.
pub fn backoff(attempts: u32) -> Duration {
    (FIRST_DELAY * (1 << (attempts - 1))).mul_f64(1.0 - fastrand::f64() / 4.0)
}

/// Returns the wait that a provider's headers ask for.
pub fn requested_delay(headers: &HeaderMap, now: SystemTime) -> Option<Duration> {
    let header = |name| headers.get(name)?.to_str().ok();
    let number = |name, per_second: f64| {
        let count = header(name)?.parse::<f64>().ok().filter(|count| *count >= 0.0)?;
        Some(Duration::try_from_secs_f64(count / per_second).unwrap_or(Duration::MAX))
    };
    let date = || {
        let date = httpdate::parse_http_date(header("retry-after")?).ok()?;
        Some(date.duration_since(now).unwrap_or_default())
    };
    number("retry-after-ms", 1000.0).or_else(|| number("retry-after", 1.0)).or_else(date)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_way_to_name_a_delay() {
        let now = httpdate::parse_http_date("Sat, 02 Jan 2027 12:00:00 GMT").unwrap();
        for (headers, millis) in [
            (&[("retry-after", "2")][..], Some(2000)),
            (&[("retry-after", "0.5")], Some(500)),
            (&[("retry-after", "2"), ("retry-after-ms", "125")], Some(125)),
            (&[("retry-after", "Sat, 02 Jan 2027 12:00:07 GMT")], Some(7000)),
            (&[("retry-after", "Sat, 02 Jan 2027 11:00:00 GMT")], Some(0)),
            (&[("retry-after", "1e300")], Some(Duration::MAX.as_millis())),
            (&[("retry-after", "-1")], None),
            (&[("retry-after", "NaN")], None),
            (&[], None),
        ] {
            let map =
                headers.iter().map(|(name, value)| (name.parse().unwrap(), value.parse().unwrap()));
            let delay = requested_delay(&map.collect(), now);
            assert_eq!(delay.map(|delay| delay.as_millis()), millis, "{headers:?}");
        }
    }
}
