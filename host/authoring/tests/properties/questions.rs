//! Compares `who-can`, invariants and `diff --history` with brute force.

use celln_authz::{CeilingKind, Requirement, RunClass, Selection};
use celln_authz_authoring::history::{Effect, History, impact};
use celln_authz_authoring::questions::{Capability, Claim, Proof, prove, who_can};

use super::*;

fn capabilities() -> Vec<Capability> {
    let named = [
        Capability::Tool("count".into()),
        Capability::Tool("fetch".into()),
        Capability::Model("m".into()),
        Capability::Model("unnamed".into()),
        Capability::Origin("https://b.example".into()),
        Capability::Host("b.example.com".into()),
    ];
    let classes = [RunClass::DirectOneShot, RunClass::HarnessOneShot, RunClass::Enduring];
    let bounds = [
        (CeilingKind::Turns, 2),
        (CeilingKind::Requests, 8),
        (CeilingKind::OutputTokens, 8000),
        (CeilingKind::LeaseSeconds, 100),
        (CeilingKind::TurnSeconds, 60),
        (CeilingKind::TurnSeconds, 100),
    ];
    let bounds = bounds.map(|(limit, most)| Capability::Above(limit, most));
    named.into_iter().chain(classes.map(Capability::Lifecycle)).chain(bounds).collect()
}

fn shows(capability: &Capability, ask: &Ask, grant: &Grant) -> bool {
    match capability {
        Capability::Tool(name) => ask.tool == Some(name),
        Capability::Model(name) => ask.route.is_some_and(|(model, _)| model == name),
        Capability::Origin(wanted) => ask.route.is_some_and(|(_, origin)| origin == wanted),
        Capability::Host(host) => grant.contains_key(host) || grant.contains_key("*"),
        Capability::Lifecycle(class) => ask.class == class.name(),
        Capability::Above(CeilingKind::Turns, most) => grant["/budget/maxTurns"] > *most,
        Capability::Above(CeilingKind::Requests, most) => grant["/budget/runCap/requests"] > *most,
        Capability::Above(CeilingKind::OutputTokens, most) => {
            grant["/budget/runCap/outputTokens"] > *most
        }
        Capability::Above(CeilingKind::LeaseSeconds, most) => {
            grant["/budget/parentDeadlineUnix"] - NOW > *most
        }
        Capability::Above(_, most) => grant["/budget/turnDeadlineUnix"] - NOW > *most,
        Capability::SideEffects => unreachable!(),
    }
}

#[test]
fn invariants_and_who_can_agree_with_brute_force() {
    check(32, universe::policies(), |policies| {
        with_folder(&policies, |folder| {
            let grants = grants(folder, universe::requests());
            let is_blocked =
                policies.iter().any(|policy| policy.to_string().contains(r#""In","values":[]"#));
            if is_blocked {
                assert!(who_can(folder, &capabilities()[0]).is_err());
                return false;
            }
            let mut is_any_violated = false;
            for capability in capabilities() {
                let able =
                    NAMESPACES.iter().zip(grants.chunks(ASKS.len())).filter(|(_, grants)| {
                        let mut accepted = ASKS
                            .iter()
                            .zip(*grants)
                            .filter_map(|(ask, grant)| Some((ask, grant.as_ref()?)));
                        accepted.any(|(ask, grant)| shows(&capability, ask, grant))
                    });
                let able = Vec::from_iter(able.map(|(labels, _)| labels));
                let only_y = Requirement {
                    key: "a".into(),
                    admits_absent: false,
                    admits_others: false,
                    exceptions: vec!["y".into()],
                };
                let claims = [vec![], vec![only_y]].map(|requirements| Claim {
                    namespaces: Selection { policy: String::new(), requirements },
                    forbidden: vec![capability.clone()],
                });
                let proofs = prove(folder, &claims.each_ref()).unwrap();
                let violated =
                    Vec::from_iter(proofs.iter().map(|proof| matches!(proof, Proof::Violated(_))));
                assert_eq!(
                    violated,
                    [!able.is_empty(), able.iter().any(|labels| labels["a"] == "y")],
                    "{capability}"
                );
                let classes = who_can(folder, &capability).unwrap();
                assert_eq!(classes.is_empty(), able.is_empty(), "{capability}");
                for class in classes {
                    let label = |key: &str| {
                        class
                            .labels
                            .iter()
                            .find(|label| label.key == key)
                            .map(|label| &*label.value)
                    };
                    let a = label("a").map(|value| if value == "other" { "z" } else { value });
                    let is_alike = |labels: &&Value| {
                        labels["a"].as_str() == a
                            && labels.get("b").is_some() == label("b").is_some()
                    };
                    assert!(able.iter().any(is_alike), "{capability} with {:?}", class.labels);
                }
                is_any_violated |= violated[0];
            }
            is_any_violated
        })
    });
}

#[test]
fn history_agrees_with_resolving_each_run_again() {
    let labels = &NAMESPACES[2];
    let namespace =
        World(World::default().0["namespace"].take()).with("/metadata/labels", labels.clone()).0;
    let requests = &universe::requests()[2 * ASKS.len()..3 * ASKS.len()];
    check(96, universe::edits(), |(old, new)| {
        let [old, new] = [old, new].map(|policies| [policies, vec![namespace.clone()]].concat());
        with_folder(&old, |old| {
            with_folder(&new, |new| {
                let before = AssumedSecrets::resolve_all(old.component, &old.cluster, requests);
                let mut lines = String::new();
                let mut refused = 0;
                let mut reduced = 0;
                for (before, after) in before.iter().zip(grants(new, requests)) {
                    let Ok(before) = before else { continue };
                    lines += &format!("{{\"decision\":{}}}\n", before.canonical);
                    // A decision does not record the runtime's limits.
                    let mut granted = grant(before);
                    granted.remove("/runtime");
                    refused += u64::from(after.is_none());
                    reduced += u64::from(after.is_some() && exceeds(&Some(granted), &after));
                }
                if lines.is_empty() {
                    return false;
                }
                let history = History { name: "runs".into(), input: Box::new(lines.as_bytes()) };
                let impact = impact(old, new, history).unwrap();
                assert_eq!(
                    [Effect::Refused, Effect::Reduced].map(|effect| impact.count(effect)),
                    [refused, reduced]
                );
                refused + reduced > 0
            })
        })
    });
}
