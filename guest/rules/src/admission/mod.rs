//! Holds the rules of admission. A valid permit does not make a host trust the material that comes with it.

mod brokers;
mod ceilings;
mod closure;
mod descriptor;
mod https;
mod material;
mod prepare;
mod same_run;
mod start;

pub use ceilings::HOST_TOOL_MILLIS;
pub use closure::{SignedDescriptors, check_closure_policy};
pub use https::Method;
pub use material::OPERATION_VERSION;
pub use prepare::{check_no_credential, check_prepared};
pub use same_run::{check_access, check_turn};
pub use start::{check_start, check_work};
