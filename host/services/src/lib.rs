//! The celln-authz services. The rules are the component's: a service fetches facts for it, and
//! commits what it decides.

pub mod gateway;
mod shell;

pub use celln_authz_ledger as ledger;
pub use shell::ledger_location;
