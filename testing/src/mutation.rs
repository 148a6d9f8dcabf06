//! Makes small edits to a good credential and a good cluster, for the fuzzers and the differential test.

use std::sync::LazyLock;

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use ed25519_dalek::{Signer, SigningKey};
use serde_json::Value;
use sha2::{Digest, Sha256};

use crate::{World, paths, read_json, repository, text};

pub const JWKS: &[u8] = include_bytes!("../../host/library/tests/data/jwks.json");
const CREDENTIAL: &str = include_str!("../../host/library/tests/data/credential.jws");
const DECISION: &str = include_str!("../../host/library/tests/data/decision.json");

static KEY: LazyLock<SigningKey> = LazyLock::new(|| {
    let keys = read_json(repository("fixtures/signing/test-private-keys.json"));
    SigningKey::try_from(&hex::decode(text(&keys["keys"][0]["seedHex"])).expect("hex")[..])
        .expect("a seed")
});

/// An edit that replaces some bytes with others. Any position is valid, because it wraps around.
#[derive(Clone, Debug)]
pub struct Splice {
    pub at: usize,
    pub removed: usize,
    pub inserted: Vec<u8>,
}

/// The credential and decision of a start for `example-cluster`. Unedited, they verify at [`crate::NOW`].
pub struct Draft {
    pub credential: Vec<u8>,
    pub decision: Vec<u8>,
}

impl Draft {
    /// Applies the splices. The number beside each chooses the decision, the claims, the header or the finished
    /// credential. The digest and the signature are recomputed to follow the edits.
    pub fn edited(splices: &[(u8, Splice)]) -> Self {
        let edit = |part, mut bytes: Vec<u8>| {
            for (_, Splice { at, removed, inserted }) in
                splices.iter().filter(|(which, _)| which % 4 == part)
            {
                let start = at % (bytes.len() + 1);
                bytes.splice(start..bytes.len().min(start + removed), inserted.iter().copied());
            }
            bytes
        };
        let decision = edit(0, DECISION.into());
        let part = |index| {
            URL_SAFE_NO_PAD
                .decode(CREDENTIAL.split('.').nth(index).expect("three parts"))
                .expect("base64url")
        };
        let [old, new] =
            [DECISION.as_bytes(), &decision].map(|text| hex::encode(Sha256::digest(text)));
        let claims = String::from_utf8(part(1)).expect("text").replace(&old, &new);
        let signed = [edit(2, part(0)), edit(1, claims.into())]
            .map(|part| URL_SAFE_NO_PAD.encode(part))
            .join(".");
        let signature = URL_SAFE_NO_PAD.encode(KEY.sign(signed.as_bytes()).to_bytes());
        Self { credential: edit(3, format!("{signed}.{signature}").into()), decision }
    }
}

/// An edit to one field of a world. A number in it stands for another of the world's fields.
#[derive(Clone, Debug)]
pub enum Edit {
    Remove,
    Set(Value),
    CopyFrom(usize),
    /// Appends a copy of another field to a list.
    Append(usize),
}

impl World {
    /// Returns one of four accepted worlds, with each edit made if its field is still there.
    pub fn edited(sort: usize, edits: impl IntoIterator<Item = (usize, Edit)>) -> Self {
        static WORLDS: LazyLock<[(World, Vec<String>); 4]> = LazyLock::new(|| {
            let optional = World::default()
                .keyless()
                .with("/run/spec/timeout", "90s")
                .with("/connection/spec/maxOutputTokens", 256)
                .with("/base/spec/deniedOrigins", vec!["*.b.example:443"]);
            [World::default(), World::default().direct(), World::default().enduring(), optional]
                .map(|world| (world.clone(), paths(&world.0)))
        });
        let (original, paths) = &WORLDS[sort % WORLDS.len()];
        let path = |number: usize| &paths[number % paths.len()];
        edits.into_iter().fold(original.clone(), |mut world, (at, edit)| {
            match (world.0.pointer_mut(path(at)), edit) {
                (Some(_), Edit::Remove) => return world.without(path(at)),
                (Some(field), Edit::Set(value)) => *field = value,
                (Some(field), Edit::CopyFrom(from)) => *field = original.get(path(from)).clone(),
                (Some(Value::Array(items)), Edit::Append(from)) => {
                    items.push(original.get(path(from)).clone())
                }
                _ => {}
            }
            world
        })
    }
}
