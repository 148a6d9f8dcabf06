//! Seeded property tests, all through the component.

mod clusters;
mod json;
mod resolving;
mod tampering;

use celln_authz_testing::check;
