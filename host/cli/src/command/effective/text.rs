//! Writes a namespace's permissions for people to read.

use annotate_snippets::Level;
use celln_authz::{
    AllowedRoute, Escaped, FindingCode, Granted, Limit, Measure, ObjectKey, OpenRoute,
    OriginPattern, Permissions, Quota, Removal,
};

use crate::output::{some_of, strong};
use crate::places::Places;
use crate::quotas::describe_scope;
use crate::table::Table;

pub fn sheet(
    namespace: &ObjectKey,
    permissions: &Permissions,
    quotas: &[Quota],
    places: Places<'_>,
) -> String {
    let Permissions { policies, blockers, ceilings, profiles, tools, routes, open_route, removed } =
        permissions;
    let name = strong(Escaped(&namespace.name));
    if policies.is_empty()
        && blockers.iter().all(|blocker| blocker.code == FindingCode::NoPolicySelects)
    {
        return format!("{name} may do nothing: no policy selects it\n");
    }
    if !blockers.is_empty() {
        let blockers: String = blockers
            .iter()
            .map(|blocker| {
                format!("\n{}\n", places.diagnostic(Level::ERROR, &places.explained(blocker)))
            })
            .collect();
        return format!("{name} may do nothing\n{blockers}");
    }
    let mut table = Table::new(places.manifests);
    table.fact("policies", some_of(policies.iter().map(|name| Escaped(name))));
    table.heading("ceilings", "");
    add_limits(&mut table, ceilings, None);
    for quota in quotas {
        table.heading("quota", format_args!("{}: {}", quota.name, describe_scope(quota)));
        for measure in Measure::ALL {
            measure
                .limit(quota.limits)
                .into_iter()
                .for_each(|limit| table.sourced(measure.name(), measure.show(limit), None));
        }
    }
    for profile in profiles {
        let classes = Vec::from_iter(profile.classes.iter().map(|class| class.name())).join(", ");
        table.heading(
            "profile",
            format_args!(
                "{}: {}",
                Escaped(&profile.profile.to_string()),
                if classes.is_empty() { "no lifecycle" } else { &classes }
            ),
        );
        add_limits(&mut table, &profile.limits, None);
        if profile.limits.iter().any(|granted| granted.limit == Limit::TurnOutputTokens) {
            table.line("  a turn also stays within the ceilings, and a connection's `maxOutputTokens` resizes it".into());
        }
        profile.toolbox.iter().flatten().for_each(|tool| {
            table.sourced("toolbox", Escaped(&tool.to_string()).to_string(), None)
        });
    }
    if profiles.is_empty() {
        table.heading("profile", "none, so every run is refused");
    }
    for tool in tools {
        table.tool(
            &tool.tool.name,
            &tool.tool.revision,
            tool.has_side_effects,
            tool.artifact_operation.as_deref(),
        );
        if tool.posts {
            table.sourced("method", "POST".into(), None);
        }
        add_limits(&mut table, &tool.limits, tool.hosts.as_deref());
    }
    for AllowedRoute { model, provider, protocol, origin, auth } in routes {
        table.heading(
            "model",
            Escaped(&format!("{model} from {provider}, {protocol} at {origin}, auth {auth}")),
        );
    }
    open_route.iter().for_each(|route| add_open_route(&mut table, route));
    for Removal { kind, subject, causes, .. } in removed {
        table.heading("removed", format_args!("{kind} {}", Escaped(subject)));
        causes.iter().for_each(|cause| table.sourced("by", String::new(), Some(&cause.at)));
    }
    format!("{name}\n{}\n", table.render())
}

fn add_open_route(table: &mut Table<'_>, OpenRoute { allowed, denied, .. }: &OpenRoute) {
    let origins = if allowed.is_empty() { "any origin" } else { "these origins" };
    table.heading("model", format_args!("any, from any provider, at {origins}; a key needs HTTPS"));
    let names = ["one of"].into_iter().chain(std::iter::repeat("and one of"));
    for (name, patterns) in names.zip(allowed).chain([("except", denied)]) {
        for (index, OriginPattern { text, at }) in patterns.iter().enumerate() {
            table.sourced(
                if index == 0 { name } else { "" },
                Escaped(text).to_string(),
                at.as_ref(),
            );
        }
    }
}

fn add_limits(table: &mut Table<'_>, limits: &[Granted], hosts: Option<&[String]>) {
    for same in limits.chunk_by(|one, next| one.limit == next.limit) {
        let Some(first) = same.first() else { continue };
        match first {
            Granted { limit: Limit::HttpsHosts, .. } => table.hosts(
                hosts.unwrap_or_default(),
                same.iter().filter_map(|list| list.at.as_ref()).collect(),
            ),
            Granted { limit, value, at } => table.limit(*limit, *value, at.as_ref()),
        }
    }
}
