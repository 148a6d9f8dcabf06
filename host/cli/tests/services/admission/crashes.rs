//! Kills admission with SIGKILL between any two steps of a start and a cleanup.

use std::collections::BTreeSet;

use celln_authz_rig::Signal;

use super::*;

on_both_stores!(admission_is_killed_under_load);

const OPERATIONS: usize = 8;

async fn admission_is_killed_under_load(store: Store) {
    let (executor, deployment, mut admission) = running(store).await;
    executor.script().stops_needed = 2;
    let progress = || {
        let script = executor.script();
        script.arrived.len() + script.stops
    };
    for round in rounds() {
        let mut operations = Vec::new();
        for index in 0..OPERATIONS {
            operations.push(admission.enrol(deployment.grant(&format!("{round}-{index}"))).await);
        }
        let callers = operations.iter().map(|operation| {
            let start = admission.begin(operation);
            let cleanups = [(); 2].map(|()| admission.clean_up(operation));
            let executor = Arc::clone(&executor);
            let id = operation.id.clone();
            async move {
                let was_admitted = start.await.status == 202;
                let mut was_fenced = false;
                for cleanup in cleanups {
                    let status = cleanup.await.status;
                    assert!(
                        status != 200 || !executor.script().lingering.contains_key(&id),
                        "cleanup was confirmed while the work ran"
                    );
                    was_fenced |= status / 100 == 2;
                }
                (was_admitted, was_fenced)
            }
        });
        let callers = Vec::from_iter(Vec::from_iter(callers).into_iter().map(tokio::spawn));
        seeded_moment(progress, 2 * OPERATIONS as u64, round).await;
        admission.process.signal(Signal::KILL);
        admission = deployment.serve("admission");

        for (operation, caller) in operations.iter().zip(callers) {
            let (was_admitted, was_fenced) = caller.await.unwrap();
            let was_handed_off =
                executor.script().arrived.iter().any(|work| work.name.id == operation.id);
            let again = admission.begin(operation).await;
            assert_eq!(again.status / 100, 2);
            assert!(
                again.headers.contains_key("x-celln-disposition")
                    || !(was_admitted || was_handed_off),
                "an admission was forgotten"
            );
            assert!(
                !was_fenced || again.status == 200 || again.verdict() == PENDING,
                "a fence was forgotten"
            );
            cleaned_up(&admission, operation).await;
            assert!(
                !executor.script().lingering.contains_key(&operation.id),
                "cleanup was confirmed while the work ran"
            );
        }
    }
    let script = executor.script();
    assert_eq!(
        BTreeSet::from_iter(script.arrived.iter().map(|work| &work.name.id)).len(),
        script.arrived.len(),
        "work was handed off twice"
    );
    assert!(script.lingering.is_empty() && !script.taken.is_empty());
}
