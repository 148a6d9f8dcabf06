//! Combines the policies that select a namespace. Each policy must allow the whole of a request, and every limit is the
//! lowest among them, so another policy can only narrow the result.
//!
//! Tools and routes are intersected in `tools.rs` and `route.rs`, as methods of the same type.

use bumpalo::Bump;

use super::findings::{About, Findings};
use super::selection::PolicyRef;
use super::source::{FieldLocation, Sourced};
use super::view::Policies;
use crate::api::FindingCode::{self, *};
use crate::api::{CeilingKind, Dialect, Expectation, Form};
use crate::digest;
use crate::field_error::{FieldError, any_of, lists, matches, repeated, repeats};
use crate::json::Value;
use crate::objects::origin::ORIGIN_PATTERN;
use crate::objects::policy::{Policy, PolicyEntries};
use crate::objects::run::Class;
use crate::objects::{Meta, Reference};

pub struct Intersection<'a> {
    /// The selected policies, sorted by name. The list is empty only if a finding already says why.
    selected: Vec<PolicyRef<'a>>,
    pub dialect: Dialect,
}

impl<'a> Intersection<'a> {
    /// Applies the policy selection rules, and returns the intersection of the selected policies.
    pub fn of(
        policies: Policies<'a>,
        namespace: Option<&Meta<'a>>,
        dialect: Dialect,
        findings: &mut Findings,
    ) -> Self {
        for policy in &policies.deleting {
            findings.check(
                PolicyBeingDeleted,
                policy.meta.key,
                About::NOTHING,
                policy.meta.check_live(),
            );
        }
        // Nobody can say whom a broken selector was meant to restrict, so it blocks everyone.
        for policy in &policies.invalid {
            let errors = policy.spec.selector.errors();
            findings.check_all(
                SelectorInvalid,
                policy.meta.key,
                About::NOTHING,
                "/spec/namespaceSelector",
                &errors,
            );
        }
        if let (Some(namespace), [], []) = (namespace, &*policies.selected, &*policies.invalid) {
            let labels = Value::Object(namespace.labels).compact();
            let field_error = FieldError::new(
                "/metadata/labels",
                Expectation::Form(Form::Present),
                Some(&labels),
            );
            findings.add(
                NoPolicySelects,
                namespace.key,
                About::subject(&namespace.key.name),
                field_error,
            );
        }
        policies.selected.iter().for_each(|policy| check_readable(policy, findings));
        Self { selected: policies.selected, dialect }
    }

    pub fn alone(policy: PolicyRef<'a>, dialect: Dialect) -> Self {
        Self { selected: vec![policy], dialect }
    }

    /// Returns whether the policy leaves the choice of provider and model to the connection.
    pub fn is_open(&self, policy: PolicyRef<'_>) -> bool {
        policy.spec.omits_routes && self.dialect == Dialect::Sympozium012
    }

    pub fn policies(&self) -> impl Iterator<Item = PolicyRef<'a>> {
        self.selected.iter().copied()
    }

    /// Applies the `lifecycle-not-in-policy` rule: every policy must list the run's class.
    pub fn admit_class(&self, class: Class, about: About<'_>, findings: &mut Findings) {
        for policy in self.policies() {
            let is_listed = lists("/spec/lifecycles", policy.spec.lifecycles, class.in_policy());
            findings.check(LifecycleNotInPolicy, policy.meta.key, about, is_listed);
        }
    }

    /// Returns each policy's value for one ceiling.
    pub fn ceilings(&self, kind: CeilingKind) -> impl Iterator<Item = Sourced<'a>> {
        let location = move |policy: PolicyRef<'a>| {
            FieldLocation::new(policy.meta.key, "/spec/ceilings").field(kind.definition().path)
        };
        self.policies().map(move |policy| location(policy).sets(policy.spec.ceilings.get(kind)))
    }

    pub fn lowest(&self, ceiling: CeilingKind) -> Option<Sourced<'a>> {
        self.ceilings(ceiling).reduce(Sourced::min)
    }

    /// Returns the name that a decision holds in `policy.profile`.
    pub fn name(&self) -> String {
        let name = self.policies().map(|policy| policy.meta.key.name).collect::<Vec<_>>().join("+");
        if name.len() > 253 { "policy-intersection".into() } else { name }
    }

    /// Returns the digest of `[{name, spec, uid}]`. It hashes the canonical text that each spec already has, without
    /// writing the spec again.
    pub fn digest(&self, arena: &'a Bump) -> Result<String, FieldError> {
        let quoted = |text: &str| &*arena.alloc_str(&Value::String(text).compact());
        let mut parts = vec!["["];
        for (index, meta) in self.policies().map(|policy| &policy.meta).enumerate() {
            let open = if index == 0 { "{\"name\":" } else { ",{\"name\":" };
            parts.extend([open, quoted(meta.key.name), ",\"spec\":", meta.canonical_spec()?]);
            parts.extend([",\"uid\":", quoted(meta.uid), "}"]);
        }
        parts.push("]");
        Ok(digest::sha256_of_parts(parts))
    }
}

/// A description of one of a policy's two lists of entries, `runtimeProfiles` and `tools`.
pub struct EntryList<'a, L> {
    pub path: &'static str,
    pub entries: for<'p> fn(&'p Policy<'a>) -> &'p PolicyEntries<'a, L>,
    pub not_listed: FindingCode,
}

impl<'a, L> EntryList<'a, L> {
    /// Returns the limits that `policy` puts on `wanted`, if it puts any. A policy forbids what it omits, so a missing
    /// entry adds a finding.
    pub fn limits(
        &self,
        policy: PolicyRef<'a>,
        wanted: Reference<'_>,
        about: About<'_>,
        findings: &mut Findings,
    ) -> Option<(FieldLocation<'a>, &'a L)> {
        let entries = (self.entries)(&policy.spec);
        let key = policy.meta.key;
        let Some((index, entry)) = entries.find(wanted) else {
            let listed: Vec<_> =
                entries.iter().take(64).map(|entry| entry.reference.to_string()).collect();
            let field_error = FieldError::new(
                self.path,
                any_of(listed.iter().map(String::as_str)),
                Some(&wanted.to_string()),
            );
            findings.add(self.not_listed, key, about, field_error);
            return None;
        };
        Some((FieldLocation::entry_limits(key, self.path, index), entry.limits.as_deref()?))
    }
}

/// Reports unknown keys, repeated entries and invalid origin patterns. Each of these may hide a restriction, so a
/// policy that has one cannot be applied.
pub fn check_readable(policy: PolicyRef<'_>, findings: &mut Findings) {
    let key = policy.meta.key;
    let spec = &policy.spec;
    findings.check_all(PolicyKeyUnknown, key, About::NOTHING, "/spec", &policy.unknown_keys);
    for (list, repeats) in [
        ("runtimeProfiles", repeats(spec.profiles.iter().map(|entry| entry.reference.name))),
        ("tools", repeats(spec.tools.iter().map(|entry| entry.reference.name))),
    ] {
        for (index, name) in repeats {
            let field_error = repeated(format_args!("/spec/{list}/{index}/ref/name"), name);
            findings.add(PolicyEntryRepeated, key, About::subject(&name), field_error);
        }
    }
    for (list, patterns) in
        [("allowedOrigins", spec.allowed_origins), ("deniedOrigins", spec.denied_origins)]
    {
        for (index, pattern) in patterns.iter().enumerate() {
            let checked = matches(format_args!("/spec/{list}/{index}"), pattern, ORIGIN_PATTERN);
            findings.check(OriginPatternInvalid, key, About::NOTHING, checked);
        }
    }
}
