//! SIGKILL between any two steps of start and cleanup.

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
        let lives = operations.iter().map(|operation| {
            let (start, cleanups) =
                (admission.begin(operation), [(); 2].map(|()| admission.clean_up(operation)));
            let (executor, id) = (Arc::clone(&executor), operation.id.clone());
            async move {
                let (was_admitted, mut was_fenced) = (start.await.status == 202, false);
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
        let lives = Vec::from_iter(Vec::from_iter(lives).into_iter().map(tokio::spawn));
        moment(progress, 2 * OPERATIONS as u64, round).await;
        admission.process.signal(Signal::KILL);
        admission = deployment.serve("admission");

        for (operation, life) in operations.iter().zip(lives) {
            let (was_admitted, was_fenced) = life.await.unwrap();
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
