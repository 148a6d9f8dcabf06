//! Holds the rules of the model gateway.

mod answer;
mod body;
mod destination;
mod follow_up;
mod route;

pub use answer::check_model_answer;
pub use body::check_model_request;
pub use destination::check_destination;
pub use follow_up::check_follow_up;
pub use route::{check_route, pin_route};
