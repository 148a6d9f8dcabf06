//! Parses the times on the command line, and formats times for text.

use jiff::Timestamp;

#[derive(clap::Args)]
pub struct Clock {
    /// The time, as Unix seconds or RFC 3339 [default: the clock]
    #[arg(long, value_name = "T", value_parser = parse, allow_negative_numbers = true)]
    now: Option<i64>,
}

impl Clock {
    pub fn now(&self) -> i64 {
        self.now.unwrap_or_else(now)
    }
}

pub fn parse(text: &str) -> Result<i64, &'static str> {
    (text.parse().or_else(|_| text.parse().map(Timestamp::as_second)))
        .map_err(|_| "write Unix seconds, or RFC 3339 with a zone, such as 2026-09-21T14:13:20Z")
}

/// Parses a time or a date. A date alone stands for the start of that day in UTC.
#[cfg(feature = "services")]
pub fn parse_day_or_time(text: &str) -> Result<i64, &'static str> {
    (parse(text).or_else(|_| parse(&format!("{text}T00:00:00Z"))))
        .map_err(|_| "write a date such as 2026-09-21, RFC 3339 with a zone, or Unix seconds")
}

pub fn now() -> i64 {
    Timestamp::now().as_second()
}

pub fn show(seconds: i64) -> String {
    Timestamp::from_second(seconds).map_or_else(|_| seconds.to_string(), |time| time.to_string())
}
