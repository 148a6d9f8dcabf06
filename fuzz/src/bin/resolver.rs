//! Edits a cluster one field at a time. An accepted request must give a valid decision that lies within what
//! `effective` shows, and a second policy must never widen that decision.
#![no_main]

use arbitrary::Arbitrary;
use celln_authz_rules::api::{self, Answer, Detail, Dialect, Kind, Resolution, Scope};
use celln_authz_rules::{check_decision, effective, resolve, survey_objects};
use celln_authz_testing::mutation::Edit;
use celln_authz_testing::{World, arguments};

#[derive(Arbitrary, Debug)]
enum Change<'a> {
    Remove,
    CopyFrom(u16),
    Append(u16),
    Small(u8),
    Number(i64),
    Flag(bool),
    Text(&'a str),
}

libfuzzer_sys::fuzz_target!(|input: (u8, Vec<(u16, Change<'_>)>)| {
    let edits = input.1.iter().take(8).map(|(at, change)| {
        let edit = match *change {
            Change::Remove => Edit::Remove,
            Change::CopyFrom(from) => Edit::CopyFrom(from.into()),
            Change::Append(from) => Edit::Append(from.into()),
            Change::Small(number) => Edit::Set(number.into()),
            Change::Number(number) => Edit::Set(number.into()),
            Change::Flag(flag) => Edit::Set(flag.into()),
            Change::Text(text) => Edit::Set(text.into()),
        };
        (usize::from(*at), edit)
    });
    let world = World::edited(input.0.into(), edits);
    let objects = world.objects();
    let _ = survey_objects(&objects, Dialect::Sympozium012);
    let Some(accepted) = accept(&world) else { return };
    assert_eq!(check_decision(accepted.canonical.as_bytes()).as_ref(), Ok(&accepted.decision));

    let policies = accepted
        .read_set
        .iter()
        .filter(|read| read.object.kind == Kind::CellnExecutionPolicy)
        .map(|read| read.object.name.clone());
    let policies = Vec::from_iter(policies);
    let allowed = effective(
        &objects,
        &[Scope::Policies(policies.clone())],
        Detail { sources: true, removals: true },
        Dialect::Sympozium012,
    )
    .unwrap()
    .remove(0);
    assert!(allowed.profiles.iter().any(|profile| !profile.classes.is_empty()));
    assert!(
        accepted
            .tools
            .iter()
            .all(|tool| allowed.tools.iter().any(|allowed| allowed.tool.name == tool.name))
    );

    if let Some(alone) = (policies == ["base", "tier"]
        && world.get("/tier/metadata/name") == "tier")
        .then(|| accept(&world.without("/tier")))
        .flatten()
    {
        let [both, alone] = [accepted, alone].map(|resolution| {
            let budget = resolution.decision.budget;
            [
                budget.run_cap.requests.cast_signed(),
                budget.run_cap.output_tokens.cast_signed(),
                budget.turn_deadline,
                resolution.runtime_limits.memory_bytes,
            ]
        });
        assert!(both.iter().zip(alone).all(|(both, alone)| *both <= alone));
    }
});

fn accept(world: &World) -> Option<Resolution> {
    let (cluster, request) = arguments!(api, world);
    if let Answer::Accepted(resolution) =
        resolve(&cluster, &[request], Dialect::Sympozium012).ok()?.pop()?
    {
        Some(resolution)
    } else {
        None
    }
}
