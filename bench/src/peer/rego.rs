//! Runs `intersect.rego` on regorus's VM, compiled once and kept warm.

use anyhow::Result;
use regorus::languages::rego::compiler::Compiler;
use regorus::rvm::vm::RegoVM;
use regorus::{Engine, Value};

pub const RULE: &str = "data.celln.decision";

pub struct Regorus(RegoVM);

impl Regorus {
    pub fn new() -> Result<Self> {
        let mut engine = Engine::new();
        engine.add_policy("intersect.rego".into(), include_str!("../../intersect.rego").into())?;
        let program =
            Compiler::compile_from_policy(&engine.compile_with_entrypoint(&RULE.into())?, &[RULE])?;
        let mut vm = RegoVM::new();
        vm.load_program(program);
        vm.set_max_instructions(usize::MAX);
        Ok(Self(vm))
    }

    /// Returns how many policies selected the namespace, or an error if the run is not allowed.
    pub fn matched(&mut self, json: &str) -> Result<u64> {
        self.0.set_input(Value::from_json_str(json)?);
        self.0.execute()?["matched"].as_u64()
    }
}
