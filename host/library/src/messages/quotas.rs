//! Names and numbers of quotas, as documents write them.

use crate::{Period, Quantities, QuotaLimits, QuotaScope, Usage};

/// One of the things that a quota can cap.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Measure {
    Requests,
    InputTokens,
    OutputTokens,
    Cost,
}

impl Measure {
    pub const ALL: [Self; 4] = [Self::Requests, Self::InputTokens, Self::OutputTokens, Self::Cost];

    /// Its key under `limits`.
    pub fn name(self) -> &'static str {
        match self {
            Self::Requests => "requests",
            Self::InputTokens => "inputTokens",
            Self::OutputTokens => "outputTokens",
            Self::Cost => "cost",
        }
    }

    pub fn of(self, Quantities { requests, input_tokens, output_tokens, cost }: Quantities) -> u64 {
        [requests, input_tokens, output_tokens, cost][self as usize]
    }

    pub fn limit(
        self,
        QuotaLimits { requests, input_tokens, output_tokens, cost }: QuotaLimits,
    ) -> Option<u64> {
        [requests, input_tokens, output_tokens, cost][self as usize]
    }

    /// An amount as text. Money is a decimal, such as `250.00`.
    pub fn show(self, amount: u64) -> String {
        if self == Self::Cost { decimal(amount, 6) } else { amount.to_string() }
    }
}

/// A whole number of the last of so many decimal places, with at least two of them shown.
pub fn decimal(units: u64, places: usize) -> String {
    let digits = format!("{units:0>width$}", width = places + 1);
    let (whole, fraction) = digits.split_at(digits.len() - places);
    format!("{whole}.{:0<2}", fraction.trim_end_matches('0'))
}

impl QuotaScope {
    pub fn name(self) -> &'static str {
        match self {
            Self::Run => "run",
            Self::Namespace => "namespace",
            Self::All => "all",
        }
    }
}

impl Period {
    pub fn name(self) -> &'static str {
        match self {
            Self::Day => "day",
            Self::Week => "week",
            Self::Month => "month",
        }
    }
}

impl Usage {
    /// For a call whose provider reported nothing, or whose outcome is uncertain.
    pub const UNKNOWN: Self = Self {
        input_tokens: None,
        cached_input_tokens: 0,
        cache_write_tokens: 0,
        output_tokens: None,
    };
    /// For a call on which the provider certainly did no work.
    pub const NOTHING: Self =
        Self { input_tokens: Some(0), output_tokens: Some(0), ..Self::UNKNOWN };
}
