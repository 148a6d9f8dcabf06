//! Compares the authoring commands with brute force, which puts every request of a small universe to the resolver.

mod open_routes;
mod questions;
mod universe;

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;
use std::sync::LazyLock;

use celln_authz::{
    Component, Detail, Dialect, Label, Limit, Permissions, Request, Resolution, ResolveError, Scope,
};
use celln_authz_authoring::diff::{Direction, diff};
use celln_authz_authoring::{AssumedSecrets, Folder};
use celln_authz_manifests::{Manifests, Options, Sources};
use celln_authz_testing::{NOW, World, check, items, paths, text};
use serde_json::{Value, json};
use universe::{ASKS, Ask, NAMESPACES};

static COMPONENT: LazyLock<Component> = LazyLock::new(|| {
    Component::builder()
        .cache_dir(Path::new(env!("CARGO_TARGET_TMPDIR")).join("celln-authz"))
        .build()
        .unwrap()
});

/// Everything that an accept grants: each number by its path, and each host as a 1.
type Grant = BTreeMap<String, i64>;

#[test]
fn diff_agrees_with_brute_force_and_its_witnesses_reproduce() {
    let verdicts = std::cell::RefCell::new(BTreeSet::new());
    check(96, universe::edits(), |(old, new)| {
        with_folder(&old, |old| {
            with_folder(&new, |new| {
                let diff = diff(old, new, &mut |_, _| {}).unwrap();
                let [before, after] = [old, new].map(|side| grants(side, universe::requests()));
                let is_any = |more: &[Option<Grant>], less: &[Option<Grant>]| {
                    more.iter().zip(less).any(|(more, less)| exceeds(more, less))
                };
                assert_eq!(
                    [diff.has(Direction::Wider), diff.has(Direction::Narrower)],
                    [is_any(&after, &before), is_any(&before, &after)]
                );
                for change in &diff.changes {
                    let [before, after] = [(0, old), (1, new)].map(|(side, folder)| {
                        let objects = change
                            .witness
                            .objects()
                            .into_iter()
                            .chain([change.witness.namespace(side)]);
                        let replacements =
                            objects.map(|object| object.to_string().into()).collect();
                        grants(
                            folder,
                            &[Request {
                                replacements,
                                ..Request::start("witness", "witness", "c", NOW)
                            }],
                        )
                        .remove(0)
                    });
                    let is_wider = change.difference.direction == Direction::Wider;
                    assert!(
                        if is_wider { exceeds(&after, &before) } else { exceeds(&before, &after) },
                        "{:?}",
                        change.difference
                    );
                }
                verdicts.borrow_mut().insert(diff.verdict());
                diff.has(Direction::Wider)
            })
        })
    });
    assert_eq!(verdicts.take().len(), 4);
}

#[test]
fn effective_agrees_with_the_resolver() {
    check(48, universe::policies(), |policies| {
        with_folder(&policies, |folder| {
            let label = |(key, value): (&String, &Value)| Label {
                key: key.clone(),
                value: text(value).into(),
            };
            let scopes = Vec::from_iter(NAMESPACES.iter().map(|labels| {
                Scope::Labels(labels.as_object().unwrap().iter().map(label).collect())
            }));
            let permissions =
                folder.effective(&scopes, Detail { sources: true, removals: true }).unwrap();
            let grants = grants(folder, universe::requests());
            for (permissions, grants) in permissions.iter().zip(grants.chunks(ASKS.len())) {
                for (ask, grant) in ASKS.iter().zip(grants) {
                    let foreseen = foresee(permissions, ask);
                    assert_eq!(
                        foreseen.is_some(),
                        grant.is_some(),
                        "{ask:?} under {permissions:?}"
                    );
                    for (path, number) in foreseen.into_iter().flatten() {
                        assert_eq!(
                            grant.as_ref().unwrap().get(&path),
                            Some(&number),
                            "{path} of {ask:?}"
                        );
                    }
                }
            }
            grants.iter().any(Option::is_some)
        })
    });
}

/// Returns the grant that a reader of `effective` would expect for a request.
fn foresee(permissions: &Permissions, ask: &Ask) -> Option<Grant> {
    let profile = permissions
        .profiles
        .first()
        .filter(|profile| profile.classes.iter().any(|class| class.name() == ask.class))?;
    let number = |numbers: &[celln_authz::Granted], limit| {
        numbers.iter().find(|granted| granted.limit == limit).unwrap().value
    };
    let mut grant =
        Grant::from([("/runtime".into(), number(&profile.limits, Limit::RuntimeTimeout))]);
    if let Some((model, origin)) = ask.route {
        permissions
            .routes
            .iter()
            .find(|route| route.origin == origin && [model, "*"].contains(&&*route.model))?;
    }
    if let Some(name) = ask.tool {
        let tool = permissions
            .tools
            .iter()
            .find(|tool| tool.tool.name == name && (tool.hosts.is_none() || ask.route.is_some()))?;
        grant.insert(
            "/tools/0/limits/timeoutMillis".into(),
            number(&tool.limits, Limit::ToolTimeout),
        );
        grant.extend(tool.hosts.iter().flatten().map(|host| (host.clone(), 1)));
    }
    let mut turn_seconds = number(&profile.limits, Limit::TurnDeadline);
    if let Some(asked) = ask.enduring {
        let limits =
            [Limit::ParentDeadline, Limit::MaxTurns, Limit::RunRequests, Limit::RunOutputTokens];
        limits
            .into_iter()
            .zip(asked)
            .all(|(limit, asked)| asked <= number(&permissions.ceilings, limit))
            .then_some(())?;
        turn_seconds = turn_seconds.min(asked[0]);
    } else if ask.route.is_some() {
        grant.insert(
            "/budget/runCap/requests".into(),
            number(&permissions.ceilings, Limit::RunRequests),
        );
        grant.insert(
            "/budget/runCap/outputTokens".into(),
            number(&permissions.ceilings, Limit::RunOutputTokens),
        );
    }
    grant.insert("/budget/turnDeadlineUnix".into(), NOW + turn_seconds);
    Some(grant)
}

fn with_folder<T>(policies: &[Value], work: impl FnOnce(&Folder<'_>) -> T) -> T {
    with_folder_under(Dialect::ContractV1, policies, work)
}

fn with_folder_under<T>(
    dialect: Dialect,
    policies: &[Value],
    work: impl FnOnce(&Folder<'_>) -> T,
) -> T {
    let world = World::default();
    let others = ["profile", "count", "fetch", "agent", "wrapper"].map(|name| &world.0[name]);
    let list = json!({"apiVersion": "v1", "kind": "List", "items": Vec::from_iter(others.into_iter().chain(policies))});
    let mut sources = Sources::read(&[] as &[&Path]).unwrap();
    sources.add(Path::new("cluster.json"), list.to_string().as_bytes()).unwrap();
    work(&Folder::new(
        &COMPONENT.with_dialect(dialect),
        &Manifests::load(&sources, &Options::drafts("default")).unwrap(),
    ))
}

fn grants(folder: &Folder<'_>, requests: &[Request]) -> Vec<Option<Grant>> {
    let grant = |result| match result {
        Ok(resolution) => Some(grant(&resolution)),
        Err(ResolveError::Refused(_)) => None,
        Err(other) => panic!("{other}"),
    };
    AssumedSecrets::resolve_all(folder.component, &folder.cluster, requests)
        .into_iter()
        .map(grant)
        .collect()
}

fn grant(resolution: &Resolution) -> Grant {
    let decision = World(resolution.canonical.parse().unwrap());
    let numbers = paths(&decision.0)
        .into_iter()
        .filter_map(|path| Some((path.clone(), decision.get(&path).as_i64()?)));
    let hosts =
        items(decision.get("/tools/0/limits/https/allowHosts")).map(|host| (text(host).into(), 1));
    numbers
        .chain(hosts)
        .chain([("/runtime".into(), resolution.runtime_limits.timeout_millis)])
        .collect()
}

fn exceeds(more: &Option<Grant>, less: &Option<Grant>) -> bool {
    more.as_ref().is_some_and(|more| {
        less.as_ref()
            .is_none_or(|less| more.iter().any(|(path, number)| Some(number) > less.get(path)))
    })
}
