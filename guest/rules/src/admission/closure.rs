//! Decides whether the host trusts the bytes that it would run, by their publishers and their signed closure.

use std::cell::RefCell;
use std::collections::BTreeSet;

use bumpalo::Bump;

use super::descriptor::{Descriptor, SIMPLE, document};
use super::material::{EXECUTION, Material};
use crate::api::{Expectation, Failure, Form};
use crate::digest::blake3;
use crate::field_error::{Checked, FieldError, Verdict, equal, items, matches, signed};
use crate::json::{Fields, Texts};
use crate::objects::catalogue::Artifact;
use crate::pattern::{BLAKE3, PUBLISHER_KEY, Pattern};

pub fn check_closure_policy(policy: &[u8]) -> Result<(), Failure> {
    Trust::parse(policy, &SignedDescriptors::default(), &Bump::new()).map(drop)
}

/// The hashes of the descriptors whose signatures have been verified. That result can be cached, because it depends
/// only on the descriptor's bytes. Publishers and revocations are still checked on every call.
#[derive(Default)]
pub struct SignedDescriptors(RefCell<BTreeSet<String>>);

impl SignedDescriptors {
    const MAX: usize = 1024;

    fn check(&self, hash: &str, verify: impl FnOnce() -> Checked) -> Checked {
        let mut known = self.0.borrow_mut();
        if !known.contains(hash) {
            verify()?;
            if known.len() == Self::MAX {
                known.pop_first();
            }
            known.insert(hash.into());
        }
        Ok(())
    }
}

/// The host's closure policy. Both lists are sorted.
pub struct Trust<'a> {
    publishers: Vec<&'a str>,
    revoked: Vec<&'a str>,
    signed: &'a SignedDescriptors,
}

impl<'a> Trust<'a> {
    pub fn parse(
        text: &'a [u8],
        signed: &'a SignedDescriptors,
        arena: &'a Bump,
    ) -> Result<Self, Failure> {
        // A revocation that is misspelt would revoke nothing.
        let list = |name: &str, texts: Texts<'a>, pattern: Pattern| {
            texts.iter().enumerate().try_for_each(|(index, text)| {
                matches(format_args!("/{name}/{index}"), text, pattern)
            })?;
            let mut sorted: Vec<_> = texts.iter().collect();
            sorted.sort_unstable();
            Ok(sorted)
        };
        let read = |policy: &mut Fields<'a, '_>| {
            (policy.text("apiVersion"), policy.texts("publishers"), policy.texts("revoked"))
        };
        document(text, arena, read)
            .and_then(|(version, publishers, revoked)| {
                equal("/apiVersion", version, "celln.dev/closure-policy-v1")?;
                Ok(Self {
                    publishers: list("publishers", publishers, PUBLISHER_KEY)?,
                    revoked: list("revoked", revoked, BLAKE3)?,
                    signed,
                })
            })
            .or_mistake("closure-policy")
    }

    pub fn check(
        &self,
        material: &Material<'_>,
        descriptor: Option<&[u8]>,
        arena: &Bump,
    ) -> Checked {
        let runtime = &material.profile.artifact;
        let tools = material.tools.iter().map(|(_, tool)| &tool.artifact);
        self.allows(format_args!("{EXECUTION}/profileSpec/publisherKey"), runtime.publisher_key)?;
        for (index, tool) in tools.clone().enumerate() {
            self.allows(
                format_args!("{EXECUTION}/tools/{index}/spec/publisherKey"),
                tool.publisher_key,
            )?;
        }
        let text = descriptor.ok_or_else(|| {
            FieldError::new("/descriptor", Expectation::Form(Form::Present), None)
        })?;
        self.check_composition(text, runtime, &Vec::from_iter(tools), arena)
            .map_err(|field_error| field_error.under("/descriptor"))
    }

    fn check_composition(
        &self,
        text: &[u8],
        runtime: &Artifact<'_>,
        tools: &[&Artifact<'_>],
        arena: &Bump,
    ) -> Checked {
        let whole = self.open(text, runtime.closure, arena)?;
        whole.check_runs(runtime)?;
        if whole.version == SIMPLE && tools.is_empty() {
            return equal("/publisher", whole.publisher, runtime.publisher_key);
        }
        let count = signed(1 + tools.len());
        items("/closure/sources", whole.sources.len(), count..=count)?;
        let parts = [runtime].into_iter().chain(tools.iter().copied());
        whole.sources.iter().zip(parts).enumerate().try_for_each(|(index, ((hash, text), part))| {
            let check = || {
                // The first source is the runtime. Its profile's `closure` is the hash of the whole composition, so
                // only a tool's `closure` can be compared with the hash of its source.
                if index > 0 {
                    equal("/hash", hash, part.closure)?;
                }
                let source = self.open(text.as_bytes(), hash, arena)?;
                equal("/closure/apiVersion", source.version, SIMPLE)?;
                equal("/publisher", source.publisher, part.publisher_key)?;
                source.check_runs(part)
            };
            check()
                .map_err(|field_error| field_error.under(format_args!("/closure/sources/{index}")))
        })
    }

    /// Parses a descriptor, and checks that it has this hash, that an allowed publisher signed it, and that nothing in
    /// it is revoked.
    fn open<'d>(
        &self,
        text: &'d [u8],
        hash: &str,
        arena: &'d Bump,
    ) -> Result<Descriptor<'d>, FieldError> {
        let descriptor = Descriptor::parse(text, arena)?;
        equal("/hash", &blake3(str::from_utf8(text).unwrap_or_default()), hash)?;
        self.allows("/publisher", descriptor.publisher)?;
        self.signed.check(hash, || descriptor.check_signature(arena))?;
        let members = descriptor.members.iter().map(|member| member.hash);
        for hash in [hash, descriptor.toolfs].into_iter().chain(members) {
            // The form is checked first, because a revoked hash in another spelling would not be found in the list.
            matches("/closure", hash, BLAKE3)?;
            if self.revoked.binary_search(&hash).is_ok() {
                return Err(untrusted("/closure", hash));
            }
        }
        Ok(descriptor)
    }

    fn allows(&self, path: impl std::fmt::Display, publisher: &str) -> Checked {
        self.publishers.binary_search(&publisher).map(drop).map_err(|_| untrusted(path, publisher))
    }
}

fn untrusted(path: impl std::fmt::Display, value: &str) -> FieldError {
    FieldError::new(path, Expectation::Form(Form::Trusted), Some(value))
}
