use super::*;

#[test]
fn each_rule_of_a_closure() {
    let case = Case::of(World::default().direct());
    let own = publisher(1);
    let other = publisher(2);
    let profile = case.material("/profileSpec");
    let tool = case.material("/tools/0/spec");
    let runtime = own.descriptor(profile, &[]);
    let count = own.descriptor(tool, &[]);
    let whole = own.descriptor(profile, &[runtime.clone(), count.clone()]);
    let trust = |case: Case, name: &str, value: &Value| {
        let mut policy = own.policy();
        policy[name].as_array_mut().unwrap().push(value.clone());
        case.on(|host| host.closure_policy = policy.to_string().into())
    };
    let allowing_both = |case| trust(case, "publishers", &other.policy()["publishers"][0]);

    // The signature is over the fields in their own order, however the descriptor is written.
    case.with_descriptor(format!("{:#}", whole.parse::<Value>().unwrap())).start().unwrap();
    allowing_both(
        case.with_descriptor(other.descriptor(profile, &[runtime.clone(), count.clone()])),
    )
    .start()
    .unwrap();
    refuses(case.on(|host| host.descriptor = None).start(), UNTRUSTED, "/descriptor");
    for (descriptor, at) in [
        (
            whole.replacen(r#""interpreter":false"#, r#""interpreter":true"#, 1),
            "/descriptor/signature",
        ),
        (whole.replacen(r#""interpreter""#, r#""unsigned":1,"interpreter""#, 1), "/unsigned"),
        (other.descriptor(profile, &[runtime.clone(), count.clone()]), "/descriptor/publisher"),
        (runtime.clone(), "/closure/sources"),
        (
            own.descriptor(profile, &[runtime.clone(), count.clone(), count.clone()]),
            "/closure/sources",
        ),
        (own.descriptor(profile, &[count.clone(), count.clone()]), "/sources/0/closure/entrypoint"),
        (own.descriptor(profile, &[whole.clone(), count.clone()]), "/sources/0/closure/apiVersion"),
        (
            own.descriptor(profile, &[runtime.replace("false", "true"), count.clone()]),
            "/sources/0/signature",
        ),
        (
            own.descriptor(profile, &[other.descriptor(profile, &[]), count.clone()]),
            "/sources/0/publisher",
        ),
    ] {
        refuses(case.with_descriptor(descriptor).start(), UNTRUSTED, at);
    }
    refuses(
        allowing_both(case.with_descriptor(
            own.descriptor(profile, &[other.descriptor(profile, &[]), count.clone()]),
        ))
        .start(),
        UNTRUSTED,
        "/sources/0/publisher",
    );
    let toolfs = count.parse::<Value>().unwrap()["closure"]["toolfs"].take();
    for hash in [
        &profile["closure"]["hash"],
        &tool["closure"]["hash"],
        &profile["executable"]["hash"],
        &tool["executable"]["hash"],
        &toolfs,
    ] {
        refuses(trust(case.clone(), "revoked", hash).start(), UNTRUSTED, "/closure");
    }

    let alone =
        Case::of(World::default().with("/run/spec/cellnSelection/clusterToolRefs", json!([])));
    alone.with_descriptor(runtime).start().unwrap();
    refuses(
        allowing_both(alone.with_descriptor(other.descriptor(profile, &[]))).start(),
        UNTRUSTED,
        "/descriptor/publisher",
    );
    for (name, value) in [
        ("apiVersion", json!("v2")),
        ("revoke", json!([])),
        ("revoked", json!([blake3("a").to_uppercase()])),
        ("publishers", json!(["A".repeat(64)])),
    ] {
        assert!(
            matches!(
                check_closure_policy(
                    World(own.policy()).with(&format!("/{name}"), value).0.to_string().as_bytes()
                ),
                Err(Failure::Mistake(_))
            ),
            "{name}"
        );
    }
}
