//! Works out the open route, which is what remains when no selected policy has `routes`: any model, at the origins that
//! every policy admits.

use super::effective::PermissionsBuilder;
use super::findings::Findings;
use super::origin_classes::OriginLists;
use super::route::RequestedRoute;
use super::selection::PolicyRef;
use crate::api::{EntryKind, OpenRoute, OriginPattern};
use crate::field_error::Checked;
use crate::json::Texts;

impl PermissionsBuilder<'_> {
    pub fn add_open_route(&mut self) -> Checked {
        let policies = Vec::from_iter(self.policies.policies());
        if policies.is_empty() || !policies.iter().all(|policy| self.policies.is_open(policy)) {
            return Ok(());
        }
        let patterns = |policy: PolicyRef<'_>, list: &str, texts: Texts<'_>| {
            Vec::from_iter(texts.iter().enumerate().map(|(index, text)| {
                OriginPattern {
                    text: text.into(),
                    at: (self.detail.sources)
                        .then(|| policy.meta.key.place(format_args!("/spec/{list}/{index}"))),
                }
            }))
        };
        let limiting = || policies.iter().filter(|policy| !policy.spec.allowed_origins.is_empty());
        let route = OpenRoute {
            allowed: limiting()
                .map(|policy| patterns(policy, "allowedOrigins", policy.spec.allowed_origins))
                .collect(),
            denied: policies
                .iter()
                .flat_map(|policy| patterns(policy, "deniedOrigins", policy.spec.denied_origins))
                .collect(),
            example: String::new(),
        };
        let lists = OriginLists::parse(&route)?;
        if let Some(example) = lists.example()? {
            self.permissions.open_route = Some(OpenRoute { example, ..route });
        } else if let Some(key) = limiting().next().map(|policy| policy.meta.key) {
            // No origin is left. Trying one that the first list allows produces the findings that explain why.
            let origin = lists.first_allowed();
            let mut findings = Findings::default();
            let wanted = RequestedRoute {
                run: key,
                connection: key,
                provider: "",
                protocol: "",
                auth: "",
                model: "",
                origin: origin.as_ref(),
            };
            self.policies.admit_route(&wanted, &mut findings);
            let path = "/spec/allowedOrigins";
            findings.relate_all(|| key.place(path));
            self.passes(EntryKind::Route, "any model at the allowed origins", key, path, findings);
        }
        Ok(())
    }
}
