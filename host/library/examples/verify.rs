//! Verifies a start credential ten seconds after its decision was made.
//!
//! Usage: `verify JWKS CREDENTIAL DECISION`. `tests/data` has one of each.

use celln_authz::{Component, Context, ExpectedRun, Operation};

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let files: Vec<_> = std::env::args().skip(1).map(std::fs::read).collect::<Result<_, _>>()?;
    let [jwks, credential, decision] = &files[..] else {
        return Err("usage: verify JWKS CREDENTIAL DECISION".into());
    };
    // A credential is verified byte for byte, so the line break that ends its file must go.
    let credential = credential.trim_ascii();
    let component = Component::new()?;
    let verifier = component.verifier(jwks)?;

    // A real receiver takes the run from its own records, and the time from its own clock.
    let known = component.check_decision(decision)?;
    let run = ExpectedRun::from(&known);
    let now = known.windows.issued_at + 10;

    let context = Context::new(Operation::Start, &known.cluster_id, now, run);
    println!("admitted {}", verifier.verify(credential, decision, &context)?.decision.run.name);
    Ok(())
}
