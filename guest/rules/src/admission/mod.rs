//! Admission's rules. A valid permit does not make a host trust the material that comes with it.

mod brokers;
mod ceilings;
mod closure;
mod descriptor;
mod material;
mod prepare;
mod same_run;
mod start;

pub use brokers::HTTPS_ENTRY_POINT;
pub use ceilings::HOST_TOOL_MILLIS;
pub use closure::{SignedDescriptors, check_closure_policy};
pub use material::OPERATION_VERSION;
pub use prepare::check_prepared;
pub use same_run::{check_access, check_turn};
pub use start::check_start;
