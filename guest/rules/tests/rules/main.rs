//! Tests the rules natively. They share one executable, because linking each takes seconds.

mod admission;
mod credentials;
mod gateway;
mod resolver;
mod turns;
