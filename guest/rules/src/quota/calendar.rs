//! Finds the days, weeks and months of the UTC calendar.

use std::ops::Range;

use crate::api::Period;

const DAY: i64 = 86_400;
/// The last second of the year 9999.
pub const LATEST_TIME: i64 = 253_402_300_799;

impl Period {
    /// Returns the range of seconds of the period that contains `time`, which must be from 0 to [`LATEST_TIME`].
    pub fn around(self, time: i64) -> Range<i64> {
        let today = time / DAY;
        let (first, length) = match self {
            Self::Day => (today, 1),
            // Day 0 was a Thursday, which is three days after the Monday on which a week starts.
            Self::Week => (today - (today + 3) % 7, 7),
            Self::Month => month_of(today),
        };
        first * DAY..(first + length) * DAY
    }
}

/// Returns the first day of the month that contains this day, and the month's length in days.
fn month_of(day: i64) -> (i64, i64) {
    let leap_years_before = |year: i64| (year - 1) / 4 - (year - 1) / 100 + (year - 1) / 400;
    let new_year =
        |year: i64| 365 * (year - 1970) + leap_years_before(year) - leap_years_before(1970);
    let mut year = 1970 + day / 365;
    while new_year(year) > day {
        year -= 1;
    }
    let february = 28 + (new_year(year + 1) - new_year(year) - 365);
    let mut month = (new_year(year), 0);
    for length in [31, february, 31, 30, 31, 30, 31, 31, 30, 31, 30, 31] {
        if month.0 + month.1 <= day {
            month = (month.0 + month.1, length);
        }
    }
    month
}
