//! Works out the most that a call can cost before it is made, and what it did cost afterwards. All money is held in
//! whole numbers.

use crate::api::{
    CallSize, Check, Failure, Form, Price, Quantities, Quota, QuotaLimits, Reason, Usage,
};
use crate::field_error::FieldError;

/// The input tokens that are added to a body's length. A token is at least a byte, so the length bounds the caller's
/// tokens, but a provider also adds a hidden preamble or a chat template.
const HIDDEN_INPUT_TOKENS: u64 = 1024;
/// The divisor that turns a number of tokens times a price into millionths of the currency.
const PRICE_SCALE: u128 = 1_000_000_000;
/// The largest value that a store's integer holds. A total stops growing at this value, which is above every limit.
pub const MAX_TOTAL: u64 = i64::MAX.unsigned_abs();

pub fn worst_case(
    call: CallSize,
    price: Option<&Price>,
    quotas: &[Quota],
) -> Result<Quantities, Failure> {
    let refuse_if_capped = |is_capped: fn(&QuotaLimits) -> bool, lacking: &str| {
        quotas.iter().position(|quota| is_capped(&quota.limits)).map_or(Ok(()), |index| {
            let field_error =
                FieldError::unshown(format_args!("/quotas/{index}/{lacking}"), Form::Present);
            Err(field_error.refusal(Check::QuotaBound, Reason::ModelAuthForbidden))
        })
    };
    if price.is_none() {
        refuse_if_capped(|limits| limits.cost.is_some(), "price")?;
    }
    let media_tokens = price.and_then(|price| price.max_input_tokens).filter(|_| call.has_media);
    if call.has_media && media_tokens.is_none() {
        refuse_if_capped(|limits| limits.cost.or(limits.input_tokens).is_some(), "maxInputTokens")?;
    }
    let input_tokens = media_tokens.unwrap_or(call.body_bytes.saturating_add(HIDDEN_INPUT_TOKENS));
    let asked =
        Quantities { requests: 1, input_tokens, output_tokens: call.output_tokens, cost: 0 };
    let unknown = Usage {
        input_tokens: None,
        cached_input_tokens: 0,
        cache_write_tokens: 0,
        output_tokens: None,
    };
    Ok(price_usage(asked, price, unknown))
}

pub fn price_usage(worst_case: Quantities, price: Option<&Price>, usage: Usage) -> Quantities {
    let input_tokens = usage.input_tokens.unwrap_or(worst_case.input_tokens).min(MAX_TOTAL);
    let output_tokens = usage.output_tokens.unwrap_or(worst_case.output_tokens).min(MAX_TOTAL);
    let cost = price.map_or(worst_case.cost, |price| {
        let times = |tokens: u64, price: u64| u128::from(tokens) * u128::from(price);
        let input = match usage.input_tokens {
            None => times(input_tokens, price.input.max(price.cached_input).max(price.cache_write)),
            Some(_) => {
                let written = usage.cache_write_tokens.min(input_tokens);
                let cached = usage.cached_input_tokens.min(input_tokens - written);
                times(input_tokens - written - cached, price.input)
                    + times(cached, price.cached_input)
                    + times(written, price.cache_write)
            }
        };
        let millionths = (input + times(output_tokens, price.output)).div_ceil(PRICE_SCALE);
        u64::try_from(millionths).unwrap_or(MAX_TOTAL).min(MAX_TOTAL)
    });
    Quantities { requests: 1, input_tokens, output_tokens, cost }
}
