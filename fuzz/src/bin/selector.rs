//! Checks that a selector selects exactly the namespaces that its requirements describe, which `diff` relies on.
#![no_main]

use celln_authz_rules::api::{Detail, Dialect, Label, Requirement, Scope};
use celln_authz_rules::{effective, survey_objects};

libfuzzer_sys::fuzz_target!(|selector: &str| {
    let header = r#""apiVersion":"sympozium.ai/v1alpha1","kind":"CellnExecutionPolicy","metadata":{"name":"p","uid":"p","generation":1}"#;
    let objects = [format!(r#"{{{header},"spec":{{"namespaceSelector":{selector}}}}}"#).into()];
    let Some(selection) = survey_objects(&objects, Dialect::ContractV1)
        .ok()
        .and_then(|mut survey| survey.selections.pop())
    else {
        return;
    };
    let demands = &selection.requirements;
    // Each label in turn takes each value, while the others have one that is admitted if there is any.
    let usual = Vec::from_iter(
        demands.iter().map(|demand| values(demand).find(|value| admits(demand, *value)).flatten()),
    );
    for (index, demand) in demands.iter().enumerate().take(4) {
        for value in values(demand).take(4) {
            let mut chosen = usual.clone();
            chosen[index] = value;
            let labels = demands.iter().zip(&chosen).filter_map(|(demand, value)| {
                Some(Label { key: demand.key.clone(), value: (*value)?.into() })
            });
            let permissions = effective(
                &objects,
                &[Scope::Labels(labels.collect())],
                Detail { sources: false, removals: false },
                Dialect::ContractV1,
            )
            .unwrap();
            assert_eq!(
                permissions[0].policies.len() == 1,
                demands.iter().zip(chosen).all(|(demand, value)| admits(demand, value))
            );
        }
    }
});

fn values(demand: &Requirement) -> impl Iterator<Item = Option<&str>> {
    [None, Some("unmentioned")]
        .into_iter()
        .chain(demand.exceptions.iter().map(|value| Some(value.as_str())))
}

fn admits(demand: &Requirement, value: Option<&str>) -> bool {
    value.map_or(demand.admits_absent, |value| {
        demand.admits_others != demand.exceptions.iter().any(|other| other == value)
    })
}
