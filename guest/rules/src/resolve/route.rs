//! Applies the route rules, which decide whether a run may call its model.

use super::findings::{About, Findings};
use super::gather::Gathered;
use super::intersection::Intersection;
use super::selection::PolicyRef;
use crate::api::FindingCode::*;
use crate::api::{Dialect, Expectation};
use crate::field_error::{
    Checked, FieldError, absent, any_of, equal, flag, lists, other_than, present, shown,
};
use crate::objects::connection::Connection;
use crate::objects::origin::{Origin, OriginPattern};
use crate::objects::policy::AllowedRoute;
use crate::objects::run::Model;
use crate::objects::{Key, Object};

type ConnectionRef<'a> = &'a Object<'a, Connection<'a>>;

/// The route that a run asks every policy to allow.
pub struct RequestedRoute<'a> {
    /// The run that asked for the route. A finding points at this object or at `connection`.
    pub run: Key<'a>,
    pub connection: Key<'a>,
    pub provider: &'a str,
    pub protocol: &'a str,
    pub auth: &'a str,
    pub model: &'a str,
    pub origin: Option<&'a Origin>,
}

impl<'a> Gathered<'a> {
    /// Checks the route of a run that uses a model, and returns the origin of its endpoint.
    pub fn check_route(&self, findings: &mut Findings) -> Option<Origin> {
        let run = self.run.meta.key;
        let model = &self.run.spec.model;
        for (path, value) in
            [("/spec/model/connectionRef", model.connection_ref), ("/spec/model/model", model.name)]
        {
            findings.check(RouteIncomplete, run, About::NOTHING, present(path, !value.is_empty()));
        }
        let connection = self.connection?;
        let key = connection.meta.key;
        let spec = &connection.spec;
        let about = About::subject(&key.name);

        findings.check_all(ConnectionInvalid, key, about, "/spec", &spec.errors());
        findings.check(
            ConnectionDisabled,
            key,
            about,
            flag("/spec/disabled", spec.disabled, false),
        );
        findings.check(
            RouteIncomplete,
            run,
            about,
            other_than("/spec/model/model", model.name, "*"),
        );
        if !model.name.is_empty() {
            let is_listed = lists("/spec/models", spec.models, model.name);
            findings.check(
                ModelNotInConnection,
                key,
                about.asked_at(run, &"/spec/model/model"),
                is_listed,
            );
        }
        for checked in inline_overrides(model, spec) {
            findings.check(
                RouteOverridden,
                run,
                about,
                checked.map_err(|field_error| field_error.under("/spec/model")),
            );
        }
        self.check_secret_granted(connection, findings);
        let origin = check_endpoint(connection, self.policies.dialect, findings);
        self.policies.admit_route(
            &RequestedRoute {
                run,
                connection: key,
                provider: spec.provider,
                protocol: spec.protocol,
                auth: spec.auth(),
                model: model.name,
                origin: origin.as_ref(),
            },
            findings,
        );
        if !model.connection_revision.is_empty() {
            let revision = spec.revision(connection.meta.uid);
            let is_current =
                equal("/spec/model/connectionRevision", model.connection_revision, &revision);
            findings.check(ConnectionRevisionStale, run, about, is_current);
        }
        origin
    }

    /// Applies the `secret-not-granted` rule. Without it, whoever may create a run could spend any key in the
    /// namespace.
    fn check_secret_granted(&self, connection: ConnectionRef<'a>, findings: &mut Findings) {
        let key = connection.meta.key;
        let spec = &connection.spec;
        let Some(agent) = self.agent.filter(|_| spec.uses_secret()) else { return };
        let granted = (agent.spec.auth_refs.iter())
            .filter(|auth| {
                auth.provider.is_empty() || auth.provider.eq_ignore_ascii_case(spec.provider)
            })
            .map(|auth| auth.secret);
        if agent.spec.connection_ref != key.name
            && !granted.clone().any(|secret| secret == spec.secret_ref)
        {
            let field_error =
                FieldError::new("/spec/authRefs", any_of(granted), Some(spec.secret_ref));
            let about = About::subject(&key.name).asked_at(key, &"/spec/secretRef");
            findings.add(SecretNotGranted, agent.meta.key, about, field_error);
        }
    }
}

/// Returns the checks of the `route-overridden` rule: the run's own model fields may not override its connection.
fn inline_overrides(
    model: &Model<'_>,
    connection: &Connection<'_>,
) -> impl Iterator<Item = Checked> {
    let same = |path, value: &str, expected| {
        if value.is_empty() { Ok(()) } else { equal(path, value, expected) }
    };
    let fields = [
        same("/provider", model.provider, connection.provider),
        same("/protocol", model.protocol, connection.protocol),
        absent("/baseURL", !model.base_url.is_empty() && model.base_url != connection.endpoint),
        same("/credentialProfile", model.credential_profile, connection.credential_profile),
        flag("/allowInsecure", model.allow_insecure && !connection.allow_insecure, false),
        same("/thinking", model.thinking, "off"),
    ];
    fields
        .into_iter()
        .chain(model.bypasses.map(|(name, is_set)| absent(format_args!("/{name}"), is_set)))
}

/// Checks that the endpoint is a valid URL, applies `endpoint-insecure` and `secret-needs-https`, and returns the
/// endpoint's origin.
pub fn check_endpoint(
    connection: ConnectionRef<'_>,
    dialect: Dialect,
    findings: &mut Findings,
) -> Option<Origin> {
    let key = connection.meta.key;
    let spec = &connection.spec;
    let origin = Origin::of(spec.endpoint)
        .map_err(|field_error| {
            findings.add(
                ConnectionInvalid,
                key,
                About::subject(&key.name),
                field_error.under("/spec"),
            )
        })
        .ok()?;
    let about = About::subject(&origin.text).asked_at(key, &"/spec/endpoint");
    findings.check(EndpointInsecure, key, about, spec.check_plain_http(&origin));
    if dialect == Dialect::ContractV1 {
        let about = about.allowed_in(Dialect::Sympozium012);
        findings.check(EndpointInsecure, key, about, spec.check_https_port(&origin));
    }
    if !origin.is_https {
        findings.check(SecretNeedsHttps, key, about, absent("/spec/secretRef", spec.uses_secret()));
    }
    Some(origin)
}

impl Intersection<'_> {
    /// Applies `route-not-in-policy`, `origin-denied` and `origin-not-allowed` for each policy.
    pub fn admit_route(&self, wanted: &RequestedRoute<'_>, findings: &mut Findings) {
        for policy in self.policies() {
            if !self.is_open(policy) {
                wanted.check_routes(policy, findings);
            }
            if let Some(origin) = wanted.origin {
                wanted.check_origin_lists(origin, policy, findings);
            }
        }
    }
}

impl RequestedRoute<'_> {
    /// Checks that one route of the policy matches on everything. Otherwise the closest route is reported, because it
    /// is the one to edit.
    fn check_routes(&self, policy: PolicyRef<'_>, findings: &mut Findings) {
        let key = policy.meta.key;
        let routes = &policy.spec.routes;
        let connection = self.connection;
        let provider = self.provider;
        let candidates =
            || routes.iter().enumerate().filter(|(_, route)| route.provider == provider);
        if candidates().any(|(_, route)| self.differences(route).next().is_none()) {
            return;
        }
        let about = About::subject(&self.model);
        let Some((index, nearest)) =
            candidates().min_by_key(|(_, route)| self.differences(route).count())
        else {
            let field_error = FieldError::new(
                "/spec/routes",
                any_of(routes.iter().map(|route| route.provider)),
                Some(provider),
            );
            let about = if policy.spec.omits_routes {
                about.allowed_in(Dialect::Sympozium012)
            } else {
                about
            };
            return findings.add(
                RouteNotInPolicy,
                key,
                about.asked_at(connection, &"/spec/provider"),
                field_error,
            );
        };
        for (field_error, object, path) in self.differences(nearest) {
            let field_error = field_error.under(format_args!("/spec/routes/{index}"));
            findings.add(RouteNotInPolicy, key, about.asked_at(object, &path), field_error);
        }
    }

    /// Returns each way in which `route` differs from the request, with the field that asked for that part. A part that
    /// the run lacks is skipped, because it already has a finding of its own.
    fn differences(
        &self,
        route: &AllowedRoute<'_>,
    ) -> impl Iterator<Item = (FieldError, Key<'_>, &'static str)> {
        let key = self.connection;
        let any_model = self.model.is_empty() || route.models.is_wildcard();
        let model = match self.model {
            _ if any_model => Ok(()),
            // `effective` asks for `*` to mean every model. A `*` beside other names is not a wildcard, so it does not
            // match.
            "*" => Err(FieldError::new("/models", any_of(route.models.iter()), Some("*"))),
            model => lists("/models", route.models, model),
        };
        let origin = self
            .origin
            .map_or(Ok(()), |origin| lists("/endpointOrigins", route.origins, &origin.text));
        let plain_http = self.origin.is_some_and(|origin| !origin.is_https);
        let insecure =
            if plain_http { flag("/allowInsecure", true, route.allow_insecure) } else { Ok(()) };
        [
            (equal("/protocol", self.protocol, route.protocol), key, "/spec/protocol"),
            (equal("/auth", self.auth, route.auth), key, "/spec/secretRef"),
            (model, self.run, "/spec/model/model"),
            (origin, key, "/spec/endpoint"),
            (insecure, key, "/spec/endpoint"),
        ]
        .into_iter()
        .filter_map(|(checked, object, path)| Some((checked.err()?, object, path)))
    }

    fn check_origin_lists(&self, origin: &Origin, policy: PolicyRef<'_>, findings: &mut Findings) {
        let key = policy.meta.key;
        let spec = &policy.spec;
        let about = About::subject(&origin.text).asked_at(self.connection, &"/spec/endpoint");
        for (index, pattern) in spec.denied_origins.iter().enumerate() {
            if OriginPattern::parse(pattern).is_some_and(|pattern| origin.is_denied_by(&pattern)) {
                let expected = Expectation::OtherThan(shown(pattern));
                let field_error = FieldError::new(
                    format_args!("/spec/deniedOrigins/{index}"),
                    expected,
                    Some(&origin.text),
                );
                findings.add(OriginDenied, key, about, field_error);
            }
        }
        let allowed = spec.allowed_origins;
        let mut patterns = allowed.iter().filter_map(OriginPattern::parse);
        if !allowed.is_empty() && !patterns.any(|pattern| origin.is_allowed_by(&pattern)) {
            let field_error =
                FieldError::new("/spec/allowedOrigins", any_of(allowed.iter()), Some(&origin.text));
            findings.add(OriginNotAllowed, key, about, field_error);
        }
    }
}
