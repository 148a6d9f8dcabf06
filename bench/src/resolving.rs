//! Times resolving through the library, starting from JSON text.

use anyhow::Result;
use celln_authz::{Component, Kind};
use celln_authz_testing::arguments;

use crate::peer::rego::Regorus;
use crate::timing::{race, verify_strict};
use crate::workload::{policies, rego_input};

pub fn against_regorus(component: &Component) -> Result<()> {
    let mut regorus = Regorus::new()?;
    println!("resolve, beside regorus's VM (x: multiples of native verify_strict)");
    println!("policies  selecting  ours µs  peer x  ours x  speed");
    for (count, selecting) in [(2, 2), (100, 100), (100, 2), (1000, 1000), (1000, 2)] {
        let world = policies(count, selecting);
        let (cluster, request) = arguments!(celln_authz, &world);
        let input = rego_input(&world).to_string();
        let [strict, theirs, ours] = race(
            30,
            1 + 100 / count,
            [
                &mut verify_strict(),
                &mut |_| {
                    assert_eq!(
                        regorus.matched(&input).expect("the run is allowed"),
                        selecting as u64
                    )
                },
                &mut |_| {
                    let reads =
                        component.resolve(&cluster, &request).expect("the run is allowed").read_set;
                    assert_eq!(
                        reads
                            .iter()
                            .filter(|read| read.object.kind == Kind::CellnExecutionPolicy)
                            .count(),
                        selecting
                    );
                },
            ],
        );
        println!(
            "{count:8}  {selecting:9}  {:7.0}  {:6.1}  {:6.1}  {:5.2}",
            ours.micros(),
            theirs.over(&strict),
            ours.over(&strict),
            theirs.over(&ours)
        );
    }
    Ok(())
}
