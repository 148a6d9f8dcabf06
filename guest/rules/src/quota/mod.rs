//! Holds the rules of quotas, which cap what many calls use together. The host keeps the numbers, and these rules
//! change them.

mod accounts;
mod calendar;
mod documents;
mod pricing;

pub use accounts::{hold_quotas, quota_states, settle_quotas};
pub use documents::{read_quotas, select_quotas};
pub use pricing::{price_usage, worst_case};
