//! Reads a closure descriptor, which lists the files of an executable under their publisher's signature.

use bumpalo::Bump;
use ed25519_dalek::{Signature, VerifyingKey};

use crate::api::Form;
use crate::decision::MAX_TOOLS;
use crate::field_error::{Checked, FieldError, bytes, equal, equal_or_null, items, one_of};
use crate::json::{Fields, MAX_DOCUMENT_BYTES, Parser, Path, Reading, Shape, Texts, Value};
use crate::objects::catalogue::Artifact;

pub const SIMPLE: &str = "celln.dev/closure-v1";
const COMPOSED: &str = "celln.dev/closure-v2";

pub struct Descriptor<'a> {
    pub version: &'a str,
    pub toolfs: &'a str,
    entry_point: &'a str,
    interpreter: bool,
    /// The files of the closure, sorted bytewise by path.
    pub members: Vec<File<'a>>,
    /// The hash and the exact text of each descriptor from which this one was composed.
    pub sources: Vec<(&'a str, &'a str)>,
    pub publisher: &'a str,
    signature: &'a str,
}

pub struct File<'a> {
    path: &'a str,
    pub hash: &'a str,
    dependencies: Texts<'a>,
}

impl<'a> Descriptor<'a> {
    pub fn parse(text: &'a [u8], arena: &'a Bump) -> Result<Self, FieldError> {
        let (mut descriptor, members) = document(text, arena, |outer| {
            let publisher = outer.text("publisher");
            let signature = outer.text("signature");
            outer.object("closure", |closure| {
                let descriptor = Self {
                    version: closure.text("apiVersion"),
                    toolfs: closure.text("toolfs"),
                    entry_point: closure.text("entrypoint"),
                    interpreter: closure.flag("interpreter"),
                    members: Vec::new(),
                    sources: closure.objects("sources", |source| {
                        (source.text("hash"), source.text("descriptor"))
                    }),
                    publisher,
                    signature,
                };
                (descriptor, closure.members("members"))
            })
        })?;
        one_of("/closure/apiVersion", descriptor.version, &[SIMPLE, COMPOSED])?;
        items(
            "/closure/sources",
            descriptor.sources.len(),
            if descriptor.version == SIMPLE { 0..=0 } else { 1..=1 + MAX_TOOLS },
        )?;
        for &(path, member) in members {
            let file = Reading::of(member, Shape::Closed, |file| File {
                path,
                hash: file.text("hash"),
                dependencies: file.texts("dependencies"),
            });
            descriptor.members.push(file.finish().map_err(|field_error| {
                field_error.under(format_args!("/closure/members{}", Path::Root.member(path)))
            })?);
        }
        descriptor.members.sort_unstable_by_key(|file| file.path);
        Ok(descriptor)
    }

    pub fn check_runs(&self, artifact: &Artifact<'_>) -> Checked {
        equal("/closure/entrypoint", self.entry_point, artifact.entry_point)?;
        let executable = self.members.iter().find(|file| file.path == self.entry_point);
        equal_or_null(
            "/closure/members",
            executable.map(|file| file.hash),
            Some(artifact.executable),
        )
    }

    pub fn check_signature(&self, arena: &'a Bump) -> Checked {
        let key = from_hex(self.publisher).and_then(|bytes| VerifyingKey::from_bytes(&bytes).ok());
        let signed = key.zip(from_hex(self.signature).as_ref().map(Signature::from_bytes));
        signed
            .and_then(|(key, signature)| {
                key.verify_strict(self.signed_text(arena).as_bytes(), &signature).ok()
            })
            .ok_or_else(|| FieldError::unshown("/signature", Form::Signature))
    }

    /// Returns the text that the publisher signed. Its fields have a fixed order, which is not the canonical one.
    fn signed_text(&self, arena: &'a Bump) -> String {
        let in_order =
            |members: &[(&'a str, Value<'a>)]| Value::Object(arena.alloc_slice_copy(members));
        let members = self.members.iter().map(|file| {
            let mut dependencies: Vec<_> = file.dependencies.iter().collect();
            dependencies.sort_unstable();
            (
                file.path,
                in_order(&[
                    ("hash", file.hash.into()),
                    ("dependencies", Texts::new(arena, dependencies).into()),
                ]),
            )
        });
        let mut closure = vec![
            ("apiVersion", self.version.into()),
            ("toolfs", self.toolfs.into()),
            ("entrypoint", self.entry_point.into()),
            ("interpreter", Value::Bool(self.interpreter)),
            ("members", in_order(&Vec::from_iter(members))),
        ];
        if self.version == COMPOSED {
            let sources = self.sources.iter().map(|&(hash, text)| {
                in_order(&[("hash", hash.into()), ("descriptor", text.into())])
            });
            closure.push(("sources", Value::array(arena, sources)));
        }
        format!("{}\0{}", self.version, Value::Object(&closure).compact())
    }
}

/// Parses strict JSON and reads it with `read`. A member that `read` does not ask for is an error.
pub fn document<'a, T>(
    text: &'a [u8],
    arena: &'a Bump,
    read: impl FnOnce(&mut Fields<'a, '_>) -> T,
) -> Result<T, FieldError> {
    bytes("", text.len(), 0..=MAX_DOCUMENT_BYTES)?;
    Reading::of(Parser::new(arena).strict(text)?.value, Shape::Closed, read).finish()
}

fn from_hex<const N: usize>(text: &str) -> Option<[u8; N]> {
    let mut bytes = [0; N];
    hex::decode_to_slice(text, &mut bytes).ok().map(|()| bytes)
}
