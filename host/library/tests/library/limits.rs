//! Tests the limits on fuel, memory and the size of inputs.

use celln_authz::{
    CLOCK_SKEW_SECONDS, Cluster, DEFAULT_REQUEST_TOKENS, Error, Fault,
    MAX_ADMISSION_WINDOW_SECONDS, Reason, Request, ResolveError,
};
use celln_authz_testing::{World, arguments};

use crate::*;

fn large_json() -> String {
    format!("[{}0]", "0,".repeat(131_000))
}

#[test]
fn running_out_of_fuel_is_a_fault_and_the_next_call_works() {
    let component = builder().max_fuel(10_000_000).build().unwrap();
    let verifier = component.verifier(JWKS).unwrap();
    for _ in 0..3 {
        assert!(matches!(
            component.canonicalize(large_json()),
            Err(Error::Fault(Fault::OutOfFuel))
        ));
        verifier.verify(CREDENTIAL, DECISION, &context()).unwrap();
    }
}

#[test]
fn running_out_of_memory_is_a_fault_and_the_next_call_works() {
    let component = builder().max_memory(3 << 20).build().unwrap();
    assert!(matches!(component.canonicalize(large_json()), Err(Error::Fault(Fault::OutOfMemory))));
    component.verifier(JWKS).unwrap().verify(CREDENTIAL, DECISION, &context()).unwrap();
}

#[test]
fn tight_limits_never_fail_a_valid_credential_however_many_come() {
    for builder in [builder().max_memory(3 << 20), builder().max_fuel(10_000_000)] {
        let verifier = builder.build().unwrap().verifier(JWKS).unwrap();
        // Each decision has different white space, so it is never found in the cache of recent credentials.
        for spaces in 0..100 {
            let decision = [&*" ".repeat(spaces).into_bytes(), DECISION.as_ref()].concat();
            verifier.verify(CREDENTIAL, decision, &context()).unwrap();
        }
    }
}

#[test]
fn a_document_larger_than_memory_is_refused_for_its_size() {
    let component = builder().max_memory(8 << 20).build().unwrap();
    let verifier = component.verifier(JWKS).unwrap();
    let huge = vec![b' '; 16 << 20];
    assert_eq!(reason(verifier.verify(&huge, DECISION, &context())), Reason::CredSizeExceeded);
    assert_eq!(reason(verifier.verify(CREDENTIAL, &huge, &context())), Reason::CredSizeExceeded);
    assert_eq!(reason(component.canonicalize(&huge)), Reason::CredSizeExceeded);
    assert_eq!(reason(component.inspect(&huge)), Reason::CredSizeExceeded);
    assert_eq!(reason(component.check_decision(&huge)), Reason::CredMalformed);
    assert_eq!(reason(component.check_keys(&huge)), Reason::CredKeyUnavailable);
}

#[test]
fn the_densest_document_fits_the_memory_that_verifiers_are_told_to_allow() {
    let component = builder().max_memory(64 << 20).build().unwrap();
    assert_eq!(component.canonicalize(large_json()).unwrap().text, large_json());
    let empty_tools = format!("{{\"tools\":[{}{{}}]}}", "{},".repeat(87_000));
    assert_eq!(reason(component.check_decision(empty_tools)), Reason::CredMalformed);
}

#[test]
fn a_cluster_larger_than_memory_is_a_mistake() {
    let component = builder().max_memory(48 << 20).build().unwrap();
    let (_, request) = arguments!(celln_authz, &World::default());
    let result =
        component.resolve(&Cluster::complete(vec![vec![b' '; 1 << 20]; 64], Vec::new()), &request);
    assert!(matches!(result, Err(ResolveError::Mistake(mistake)) if mistake.argument == "objects"));
}

#[test]
fn every_request_is_answered_in_order_past_the_limits_of_one_call() {
    let (cluster, request) = arguments!(celln_authz, &World::default());
    let requests: Vec<_> = (1..=5000).map(|now| Request { now, ..request.clone() }).collect();
    let times = COMPONENT
        .resolve_each(&cluster, &requests)
        .into_iter()
        .map(|result| result.unwrap().decision.windows.issued_at);
    assert!(times.eq(1..=5000));
}

#[test]
fn requests_that_together_pass_the_limits_of_one_call_are_each_answered() {
    let world = World::default();
    let (cluster, request) = arguments!(celln_authz, &world);
    let padded = format!("{}{}", world.get("/run"), " ".repeat(1 << 20)).into_bytes();
    let reads = resolve(&world).unwrap().read_set;
    let with_copies =
        |copies| Request { replacements: vec![padded.clone(); copies], ..request.clone() };
    let with_reads = Request {
        first_read: Some(reads.iter().cycle().take(70_000).cloned().collect()),
        ..request.clone()
    };
    let requests = [vec![with_copies(33)], vec![with_copies(1); 33], vec![with_reads; 3]].concat();
    let results = COMPONENT.resolve_each(&cluster, &requests);
    assert!(matches!(results[0], Err(ResolveError::Mistake(_))));
    assert_eq!(results.iter().filter(|result| result.is_ok()).count(), 36);
}

#[test]
fn the_contracts_numbers_are_the_components() {
    let with_window = |seconds: i64| resolve(&World::default().with("/request/window", seconds));
    assert!(with_window(MAX_ADMISSION_WINDOW_SECONDS).is_ok());
    assert!(with_window(MAX_ADMISSION_WINDOW_SECONDS + 1).is_err());

    let verifier = COMPONENT.verifier(JWKS).unwrap();
    let early = |seconds| {
        verifier.verify(CREDENTIAL, DECISION, &Context { now: NOW - seconds, ..context() })
    };
    assert!(early(CLOCK_SKEW_SECONDS).is_ok());
    assert_eq!(reason(early(CLOCK_SKEW_SECONDS + 1)), Reason::TimeNotYetValid);

    let (cluster, request) = arguments!(celln_authz, &World::default());
    let resolution =
        COMPONENT.resolve(&cluster, &Request { with_operation: true, ..request }).unwrap();
    let operation: Value = resolution.operation.unwrap().parse().unwrap();
    assert_eq!(operation["resolution"]["execution"]["requestOutputTokens"], DEFAULT_REQUEST_TOKENS);
}
