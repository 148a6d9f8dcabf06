//! Tests policies with no `routes`, under `sympozium-0.12`, against brute force over a few origins.

use celln_authz_authoring::lint::lint;
use proptest::prelude::*;
use proptest::sample::subsequence;

use super::*;

const PATTERNS: [&str; 7] = [
    "a.example",
    "*.a.example",
    "b.a.example",
    "*.example",
    "a.example:443",
    "*.a.example:8443",
    "c.test:80",
];
const HOSTS: [&str; 7] =
    ["a.example", "b.a.example", "z.a.example", "example", "z.example", "c.test", "z.test"];

/// Returns the routes to try, each as a provider, an origin and whether it has a key. A plain HTTP route has no key.
fn routes() -> Vec<(&'static str, String, bool)> {
    let ports = HOSTS
        .iter()
        .flat_map(|host| ["", ":8443", ":80", ":9"].map(|port| format!("{host}{port}")));
    let schemes = ports
        .flat_map(|place| [(format!("https://{place}"), true), (format!("http://{place}"), false)]);
    schemes
        .flat_map(|(origin, has_key)| {
            ["p", "q"].map(|provider| (provider, origin.clone(), has_key))
        })
        .collect()
}

fn accepted(folder: &Folder<'_>) -> Vec<bool> {
    let request = |(provider, origin, has_key): (&str, String, bool)| {
        let world = if has_key { World::default() } else { World::default().keyless() }
            .with("/run/spec/cellnSelection/clusterToolRefs", json!([]))
            .with("/agent/spec/authRefs/0/provider", provider)
            .with("/connection/spec/provider", provider)
            .with("/connection/spec/allowInsecure", !has_key)
            .with("/connection/spec/endpoint", format!("{origin}/v1"));
        let objects = ["namespace", "run", "agent", "connection"];
        let replacements = objects.map(|name| world.0[name].to_string().into()).into();
        Request { replacements, ..Request::start("team", "run", "c", NOW) }
    };
    grants(folder, &Vec::from_iter(routes().into_iter().map(request)))
        .iter()
        .map(Option::is_some)
        .collect()
}

fn policies() -> impl Strategy<Value = Vec<Value>> {
    let route = |origin: &str, auth| json!([{"provider": "p", "protocol": "openai-chat", "models": ["m"], "endpointOrigins": [origin], "auth": auth, "allowInsecure": true}]);
    let listed = prop_oneof![
        8 => Just(None),
        1 => Just(Some(route("https://b.a.example", "secret"))),
        1 => Just(Some(route("http://c.test", "none"))),
    ];
    let list = || prop_oneof![Just(Vec::new()), subsequence(PATTERNS.to_vec(), 1..=2)];
    let spec = (list(), list(), listed).prop_map(|(allowed, denied, listed)| {
        let spec = World(World::default().get("/base/spec").clone()).without("/routes");
        let spec = spec.with("/allowedOrigins", allowed).with("/deniedOrigins", denied);
        listed.into_iter().fold(spec, |spec, routes| spec.with("/routes", routes)).0
    });
    prop::collection::vec(spec, 1..=2).prop_map(universe::named)
}

#[test]
#[ignore = "slow"]
fn diff_is_exact() {
    let verdicts = std::cell::RefCell::new(BTreeSet::new());
    check(96, (policies(), policies()), |(old, new)| {
        with_folder_under(Dialect::Sympozium012, &old, |old| {
            with_folder_under(Dialect::Sympozium012, &new, |new| {
                let diff = diff(old, new, &mut |_, _| {}).unwrap();
                let pairs = Vec::from_iter(accepted(old).into_iter().zip(accepted(new)));
                assert_eq!(
                    [diff.has(Direction::Wider), diff.has(Direction::Narrower)],
                    [pairs.contains(&(false, true)), pairs.contains(&(true, false))]
                );
                verdicts.borrow_mut().insert(diff.verdict());
                diff.has(Direction::Wider)
            })
        })
    });
    assert_eq!(verdicts.take().len(), 4);
}

#[test]
fn effective_and_lint_agree_with_the_resolver() {
    check(64, policies(), |policies| {
        with_folder_under(Dialect::Sympozium012, &policies, |folder| {
            let detail = Detail { sources: true, removals: true };
            let left = folder.effective(&[Scope::Labels(Vec::new())], detail).unwrap().remove(0);
            let origins = Vec::from_iter(routes().into_iter().map(|(_, origin, _)| origin));
            let open = COMPONENT.classify_origins(left.open_route.as_slice(), &origins).unwrap();
            let foreseen =
                routes().into_iter().zip(open.origins).map(|((provider, origin, _), by)| {
                    by == [true]
                        || left
                            .routes
                            .iter()
                            .any(|route| route.provider == provider && route.origin == origin)
                });
            let accepted = accepted(folder);
            assert_eq!(Vec::from_iter(foreseen), accepted);
            assert_eq!(
                accepted.contains(&true),
                left.open_route.is_some() || !left.routes.is_empty()
            );

            let unnamed =
                routes().iter().position(|route| *route == ("q", "https://z.test".into(), true));
            let explained_findings = lint(folder, None, &mut |_, _| {}).unwrap();
            let warnings =
                explained_findings.iter().filter(|explained| explained.code == "key-to-any-origin");
            assert_eq!(warnings.count(), usize::from(accepted[unnamed.unwrap()]));
            left.open_route.is_some()
        })
    });
}
