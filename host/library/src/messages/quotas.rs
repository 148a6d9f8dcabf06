//! The names and numbers of quotas, in the form in which documents write them.

use crate::{Period, Quantities, QuotaLimits, QuotaScope, Usage};

/// One of the things that a quota can cap.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Measure {
    /// The number of model requests.
    Requests,
    /// The number of tokens that are sent to models.
    InputTokens,
    /// The number of tokens that models produce.
    OutputTokens,
    /// The money that is spent, in millionths of the currency's unit.
    Cost,
}

impl Measure {
    /// Every measure that a quota can cap.
    pub const ALL: [Self; 4] = [Self::Requests, Self::InputTokens, Self::OutputTokens, Self::Cost];

    /// Returns the measure's key under a quota's `limits`.
    pub fn name(self) -> &'static str {
        match self {
            Self::Requests => "requests",
            Self::InputTokens => "inputTokens",
            Self::OutputTokens => "outputTokens",
            Self::Cost => "cost",
        }
    }

    /// Returns the amount of this measure among some quantities.
    pub fn of(self, quantities: Quantities) -> u64 {
        match self {
            Self::Requests => quantities.requests,
            Self::InputTokens => quantities.input_tokens,
            Self::OutputTokens => quantities.output_tokens,
            Self::Cost => quantities.cost,
        }
    }

    /// Returns a quota's limit on this measure, or `None` if the quota does not cap it.
    pub fn limit(self, limits: QuotaLimits) -> Option<u64> {
        match self {
            Self::Requests => limits.requests,
            Self::InputTokens => limits.input_tokens,
            Self::OutputTokens => limits.output_tokens,
            Self::Cost => limits.cost,
        }
    }

    /// Formats an amount of this measure. Money is written as a decimal, such as `250.00`.
    pub fn show(self, amount: u64) -> String {
        if self == Self::Cost { decimal(amount, 6) } else { amount.to_string() }
    }
}

/// Formats `units` as a decimal number of which the last `places` digits are the fraction. Trailing zeros are
/// dropped, but at least two decimals are shown: `decimal(1_500_000, 6)` is `1.50`.
pub fn decimal(units: u64, places: usize) -> String {
    let digits = format!("{units:0>width$}", width = places + 1);
    let (whole, fraction) = digits.split_at(digits.len() - places);
    format!("{whole}.{:0<2}", fraction.trim_end_matches('0'))
}

impl QuotaScope {
    /// Returns the name that a quota uses for this scope in `per`.
    pub fn name(self) -> &'static str {
        match self {
            Self::Run => "run",
            Self::Namespace => "namespace",
            Self::All => "all",
        }
    }
}

impl Period {
    /// Returns the name that a quota uses for this period.
    pub fn name(self) -> &'static str {
        match self {
            Self::Day => "day",
            Self::Week => "week",
            Self::Month => "month",
        }
    }
}

impl Usage {
    /// The usage of a call whose provider reported nothing, or whose outcome is uncertain.
    pub const UNKNOWN: Self = Self {
        input_tokens: None,
        cached_input_tokens: 0,
        cache_write_tokens: 0,
        output_tokens: None,
    };
    /// The usage of a call on which the provider certainly did no work.
    pub const NOTHING: Self =
        Self { input_tokens: Some(0), output_tokens: Some(0), ..Self::UNKNOWN };
}
