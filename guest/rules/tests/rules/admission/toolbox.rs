//! Tests what Sympozium's toolbox needs, and that the resolver warns of each refusal by admission.

use celln_authz_testing::outcome;
use celln_authz_testing::table::{self, Outcome};

use super::*;

#[test]
fn twenty_four_argv_tools_make_a_closure_of_twenty_five_sources() {
    let world = (3..24).fold(World::default(), |world, index| {
        let name = format!("t{index}");
        let spec = World(world.get("/count/spec").clone()).with("/invocationABI", "celln.argv/v1");
        let reference = json!({"name": name, "revision": "r1"});
        (world.with(&format!("/{name}"), World::object("ClusterCellnTool", &name, spec.0)))
            .with(&format!("/base/spec/tools/{index}/ref"), reference.clone())
            .with(&format!("/tier/spec/tools/{index}/ref"), reference.clone())
            .with(&format!("/run/spec/cellnSelection/clusterToolRefs/{index}"), reference)
    });
    let case = Case::of(world);
    case.start().unwrap();
    let other = case.with("X/tools/23/spec/closure/hash", json!(blake3("other")));
    refuses(other.start(), UNTRUSTED, "/sources/24/hash");
}

#[test]
fn post_has_its_own_allowance_and_needs_the_dialect() {
    let with_arguments = |bytes: i64| {
        let world = World::default().sympozium().without("/tier/spec/tools/0/limits");
        let post = World(world.get("/fetch/spec").clone())
            .with("/entryPoint", "/https-post-json")
            .with("/limits/argumentBytes", bytes)
            .with("/limits/https/allowHosts", json!(["z.example.com"]))
            .with("/limits/https/maxRequests", 2);
        Case::of(world.with("/count/spec", post.0))
    };
    let limits = with_arguments(8192).start().unwrap();
    let get = limits.https.unwrap();
    let post = limits.https_post.unwrap();
    assert_eq!((get.allow_hosts.len(), get.max_requests), (3, 8));
    assert_eq!(
        (post.https.allow_hosts, post.https.max_requests, post.max_body_bytes),
        (vec!["z.example.com".to_owned()], 2, 4096)
    );
    assert_eq!(with_arguments(100).start().unwrap().https_post.unwrap().max_body_bytes, 100);

    let contract = Case { dialect: Dialect::ContractV1, ..with_arguments(8192) };
    let refused = contract.start();
    assert!(matches!(refused, Err(Failure::Refused(Refusal { check: Check::Dialect, .. }))));
    refuses(refused, UNSUPPORTED, "/entryPoint");
}

#[test]
fn a_run_of_the_rule_tables_is_warned_about_exactly_if_admission_refuses_it() {
    table::run(|world| {
        let (cluster, request) = arguments!(api, world);
        let dialect = dialect!(api, world);
        let now = request.now;
        let answers = resolve(&cluster, &[Request { with_operation: true, ..request }], dialect);
        match answers.map(|mut answers| answers.remove(0)) {
            Ok(Answer::Accepted(accepted)) => {
                let operation = accepted.operation.as_ref().unwrap();
                let body =
                    format!(r#"{{"decision":{},"operation":{operation}}}"#, accepted.canonical);
                let verdict = check_work(body.as_bytes(), now, &[], dialect);
                let is_warned = accepted.warnings.iter().any(|it| {
                    !matches!(
                        it.code,
                        FindingCode::PolicyBeingDeleted | FindingCode::ParameterNotAllowed
                    )
                });
                assert_eq!(verdict.is_err(), is_warned, "{verdict:?} {:?}", accepted.warnings);
                outcome!(Ok::<_, Denial>(accepted))
            }
            Ok(Answer::Refused(denial)) => outcome!(Err::<Resolution, _>(denial)),
            _ => Outcome::mistake(),
        }
    });
}
