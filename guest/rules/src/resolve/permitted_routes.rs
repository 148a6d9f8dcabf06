//! Works out which routes a set of policies allows, by trying each model at each origin as a run would ask for it.

use std::collections::BTreeSet;

use super::effective::PermissionsBuilder;
use super::findings::{About, Findings};
use super::intersection::Intersection;
use super::route::RequestedRoute;
use super::selection::PolicyRef;
use crate::api::{self, EntryKind, Expectation, FindingCode, Form};
use crate::field_error::{FieldError, equal, matches, one_of, other_than, shown};
use crate::objects::connection::provider_checks;
use crate::objects::origin::Origin;
use crate::objects::policy::AllowedRoute;
use crate::pattern::MODEL_NAME;

impl<'a> Intersection<'a> {
    /// Returns the policies whose routes are to be tried. A policy that allows any model names none, so in that case
    /// the routes of every policy are tried.
    pub fn route_policies(&self, tried_policies: &[PolicyRef<'a>]) -> Vec<PolicyRef<'a>> {
        let names_no_model = |policy: &PolicyRef<'a>| {
            self.is_open(policy)
                || policy.spec.routes.iter().any(|route| route.models.is_wildcard())
        };
        if tried_policies.iter().any(names_no_model) {
            self.policies().collect()
        } else {
            tried_policies.into()
        }
    }
}

impl PermissionsBuilder<'_> {
    pub fn add_routes(&mut self, tried_policies: &[PolicyRef<'_>]) {
        let mut seen = BTreeSet::new();
        for policy in tried_policies {
            for (index, route) in policy.spec.routes.iter().enumerate() {
                let key = policy.meta.key;
                let path = format_args!("/spec/routes/{index}");
                let AllowedRoute { provider, protocol, auth, .. } = *route;
                let pairs = route.origins.iter().enumerate().flat_map(|origin| {
                    route.models.iter().enumerate().map(move |model| (origin, model))
                });
                for (origin, model) in pairs {
                    let mut findings = Findings::default();
                    if !seen.insert((
                        provider,
                        protocol,
                        auth,
                        origin.1,
                        model.1,
                        route.models.is_wildcard(),
                    )) {
                        continue;
                    }
                    let reached = reachable(route, origin, model);
                    // Text that is not a valid origin is not shown, because it may hold a password.
                    let subject = format_args!(
                        "{} from {provider} at {}",
                        model.1,
                        if reached.is_ok() { origin.1 } else { "this origin" }
                    );
                    match reached {
                        Ok(origin) => {
                            let wanted = RequestedRoute {
                                run: key,
                                connection: key,
                                provider,
                                protocol,
                                auth,
                                model: model.1,
                                origin: Some(&origin),
                            };
                            self.policies.admit_route(&wanted, &mut findings);
                            findings.relate_all(|| key.place(path));
                        }
                        Err(field_error) => findings.add(
                            FindingCode::EntryUnusable,
                            key,
                            About::subject(&subject),
                            field_error.under(path),
                        ),
                    }
                    if self.passes(EntryKind::Route, subject, key, path, findings) {
                        let [provider, protocol, auth, model] =
                            [provider, protocol, auth, model.1].map(shown);
                        self.permissions.routes.push(api::AllowedRoute {
                            provider,
                            protocol,
                            auth,
                            model,
                            origin: origin.1.into(),
                        });
                    }
                }
            }
        }
    }
}

/// Returns the origin, if a valid connection could have this route.
fn reachable(
    route: &AllowedRoute<'_>,
    (origin_index, text): (usize, &str),
    (model_index, model): (usize, &str),
) -> Result<Origin, FieldError> {
    provider_checks(route.provider, route.protocol).into_iter().collect::<Result<(), _>>()?;
    one_of("/auth", route.auth, &["secret", "none"])?;
    if !route.models.is_wildcard() {
        let path = format_args!("/models/{model_index}");
        matches(path, model, MODEL_NAME).and_then(|()| other_than(path, model, "*"))?;
    }
    let path = format_args!("/endpointOrigins/{origin_index}");
    let origin = Origin::of(&format!("{text}/"))
        .map_err(|_| FieldError::new(path, Expectation::Form(Form::Origin), None))?;
    // The text is not shown, because what follows the origin may be a password or a key.
    equal(path, text, &origin.text)
        .map_err(|field_error| FieldError { found: None, ..field_error })?;
    if !origin.is_https {
        equal("/auth", route.auth, "none")?;
    }
    Ok(origin)
}
