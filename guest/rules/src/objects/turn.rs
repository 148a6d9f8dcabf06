//! Reads the AgentRunTurn, which is one more message to an enduring run.

use super::Spec;
use crate::json::Fields;

pub struct Turn<'a> {
    pub run_name: &'a str,
    pub run_uid: &'a str,
    pub message: &'a str,
}

impl<'a> Spec<'a> for Turn<'a> {
    fn read(spec: &mut Fields<'a, '_>) -> Self {
        Self {
            run_name: spec.text("runName"),
            run_uid: spec.text("runUID"),
            message: spec.text("message"),
        }
    }
}
