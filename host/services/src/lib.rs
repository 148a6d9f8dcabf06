//! The celln-authz services. The rules are the component's: a service fetches facts for it, and
//! commits what it decides.

pub mod admission;
pub mod example_executor;
pub mod gateway;
pub mod resolver;
mod shell;

pub use celln_authz_ledger as ledger;
pub use celln_authz_objects as objects;
pub use shell::{exit_on_panic, ledger_location, start_logging};
