use celln_authz::{Cluster, Error, Fault, Reason, ResolveError};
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
fn a_document_larger_than_memory_is_refused_for_its_size() {
    let component = builder().max_memory(8 << 20).build().unwrap();
    let (verifier, huge) = (component.verifier(JWKS).unwrap(), vec![b' '; 16 << 20]);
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
    let requests: Vec<_> =
        (1..=5000).map(|now| celln_authz::Request { now, ..request.clone() }).collect();
    let times = COMPONENT
        .resolve_each(&cluster, &requests)
        .into_iter()
        .map(|result| result.unwrap().decision.windows.issued_at);
    assert!(times.eq(1..=5000));
}
