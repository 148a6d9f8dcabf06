//! Defines a tool's limits, which a decision, a catalogue tool and a policy entry all write in the same way.

use bumpalo::Bump;

use crate::api::{self, Limit};
use crate::field_error::{Checked, between, one_of};
use crate::json::{Fields, Texts, Value};

pub const SIDE_EFFECTS: &str = "external-side-effects";
pub const ARTIFACT_OPERATIONS: [&str; 6] = ["read", "list", "search", "write", "append", "delete"];

/// The definition of one numeric limit, whose value must be from 1 to `max`.
pub struct Bound {
    pub block: Block,
    pub name: &'static str,
    /// The number's JSON Pointer, relative to the `limits` object.
    pub path: &'static str,
    pub max: i64,
    pub limit: Limit,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Block {
    Own,
    Artifacts,
    Https,
}

macro_rules! bound {
    ($block:ident $($prefix:literal)?, $name:literal, $max:literal, $limit:ident) => {
        Bound {
            block: Block::$block,
            name: $name,
            path: concat!($($prefix,)? "/", $name),
            max: $max,
            limit: Limit::$limit,
        }
    };
}

pub static TOOL_BOUNDS: [Bound; 11] = [
    bound!(Own, "timeoutMillis", 300_000, ToolTimeout),
    bound!(Own, "memoryBytes", 268_435_456, ToolMemory),
    bound!(Own, "argumentBytes", 65_536, ToolArgumentBytes),
    bound!(Own, "outputBytes", 65_536, ToolOutputBytes),
    bound!(Artifacts "/artifacts", "maxOperations", 64, ArtifactOperations),
    bound!(Artifacts "/artifacts", "maxFiles", 256, ArtifactFiles),
    bound!(Artifacts "/artifacts", "maxFileBytes", 4096, ArtifactFileBytes),
    bound!(Artifacts "/artifacts", "maxTotalBytes", 1_048_576, ArtifactTotalBytes),
    bound!(Https "/https", "maxRequests", 16, HttpsRequests),
    bound!(Https "/https", "maxResponseBytes", 65_536, HttpsResponseBytes),
    bound!(Https "/https", "timeoutMillis", 30_000, HttpsTimeout),
];

pub static RUNTIME_BOUNDS: [Bound; 4] = [
    bound!(Own, "timeoutMillis", 300_000, RuntimeTimeout),
    bound!(Own, "memoryBytes", 268_435_456, RuntimeMemory),
    bound!(Own, "taskBytes", 16_384, RuntimeTaskBytes),
    bound!(Own, "outputBytes", 65_536, RuntimeOutputBytes),
];

impl Bound {
    pub fn check(&self, value: i64) -> Checked {
        between(self.path, value, 1..=self.max)
    }
}

pub fn check_workspace(workspace: &str) -> Checked {
    one_of("/workspace", workspace, &["none"])
}

/// Returns the hosts that both lists allow, in the order of `hosts`. If `hosts` allows every host, returns `allowed`.
pub fn common_hosts<'a>(hosts: Texts<'a>, allowed: Texts<'a>, arena: &'a Bump) -> Texts<'a> {
    if hosts.is_wildcard() {
        return allowed;
    }
    Texts::new(arena, hosts.iter().filter(|host| allowed.is_wildcard() || allowed.contains(host)))
}

#[derive(Clone, Copy)]
pub struct ToolLimits<'a> {
    /// The numeric limits, in the order of [`TOOL_BOUNDS`]. The numbers of an absent block are 0.
    pub numbers: [i64; 11],
    pub workspace: &'a str,
    pub effects: &'a str,
    /// The operation of the `artifacts` block. It is present exactly when that block is.
    pub artifact_operation: Option<&'a str>,
    /// The allowed hosts of the `https` block. They are present exactly when that block is.
    pub hosts: Option<Texts<'a>>,
}

impl<'a> ToolLimits<'a> {
    pub fn read(fields: &mut Fields<'a, '_>) -> Self {
        let mut numbers = [0; 11];
        let mut read_block = |block, fields: &mut Fields<'a, '_>| {
            for (bound, number) in TOOL_BOUNDS.iter().zip(&mut numbers) {
                if bound.block == block {
                    *number = fields.integer(bound.name);
                }
            }
        };
        read_block(Block::Own, fields);
        let artifact_operation = fields.nullable_object("artifacts", |artifacts| {
            read_block(Block::Artifacts, artifacts);
            artifacts.text("operation")
        });
        let hosts = fields.nullable_object("https", |https| {
            read_block(Block::Https, https);
            https.texts("allowHosts")
        });
        let workspace = fields.text("workspace");
        let effects = fields.text("effects");
        Self { numbers, workspace, effects, artifact_operation, hosts }
    }

    pub fn has(&self, block: Block) -> bool {
        match block {
            Block::Own => true,
            Block::Artifacts => self.artifact_operation.is_some(),
            Block::Https => self.hosts.is_some(),
        }
    }

    /// Returns the name of the block that asks the host to act for the tool, if there is one.
    pub fn broker(&self) -> Option<&'static str> {
        self.artifact_operation.map(|_| "artifacts").or(self.hosts.map(|_| "https"))
    }

    pub fn get(&self, limit: Limit) -> i64 {
        self.bounded().find(|(bound, _)| bound.limit == limit).map_or(0, |(_, number)| number)
    }

    /// Returns each number of the blocks that are present, with its definition.
    pub fn bounded(&self) -> impl Iterator<Item = (&'static Bound, i64)> {
        TOOL_BOUNDS.iter().zip(self.numbers).filter(|(bound, _)| self.has(bound.block))
    }

    pub fn check_effects(&self) -> Checked {
        one_of("/effects", self.effects, &["none", SIDE_EFFECTS])
    }

    pub fn to_json(self, arena: &'a Bump) -> Value<'a> {
        let object = |block, others: &[(&'a str, Value<'a>)]| {
            let numbers = self.bounded().filter(|(bound, _)| bound.block == block);
            let numbers = numbers.map(|(bound, number)| (bound.name, number.into()));
            Value::object(arena, numbers.chain(others.iter().copied()))
        };
        let artifacts = (self.artifact_operation)
            .map(|operation| object(Block::Artifacts, &[("operation", operation.into())]));
        let https = self.hosts.map(|hosts| object(Block::Https, &[("allowHosts", hosts.into())]));
        object(
            Block::Own,
            &[
                ("artifacts", artifacts.into()),
                ("effects", self.effects.into()),
                ("https", https.into()),
                ("workspace", self.workspace.into()),
            ],
        )
    }

    pub fn to_api(self) -> api::ToolLimits {
        let [timeout_millis, memory_bytes, argument_bytes, output_bytes, blocks @ ..] =
            self.numbers;
        let [max_operations, max_files, max_file_bytes, max_total_bytes, https @ ..] = blocks;
        let [max_requests, max_response_bytes, https_timeout] = https;
        api::ToolLimits {
            timeout_millis,
            memory_bytes,
            argument_bytes,
            output_bytes,
            workspace: self.workspace.into(),
            effects: self.effects.into(),
            artifacts: self.artifact_operation.map(|operation| api::ArtifactLimits {
                operation: operation.into(),
                max_operations,
                max_files,
                max_file_bytes,
                max_total_bytes,
            }),
            https: self.hosts.map(|hosts| api::HttpsLimits {
                allow_hosts: hosts.iter().map(Into::into).collect(),
                max_requests,
                max_response_bytes,
                timeout_millis: https_timeout,
            }),
        }
    }

    pub fn from_api(limits: &'a api::ToolLimits, arena: &'a Bump) -> Self {
        let artifacts = limits.artifacts.as_ref();
        let https = limits.https.as_ref();
        Self {
            numbers: [
                limits.timeout_millis,
                limits.memory_bytes,
                limits.argument_bytes,
                limits.output_bytes,
                artifacts.map_or(0, |block| block.max_operations),
                artifacts.map_or(0, |block| block.max_files),
                artifacts.map_or(0, |block| block.max_file_bytes),
                artifacts.map_or(0, |block| block.max_total_bytes),
                https.map_or(0, |block| block.max_requests),
                https.map_or(0, |block| block.max_response_bytes),
                https.map_or(0, |block| block.timeout_millis),
            ],
            workspace: &limits.workspace,
            effects: &limits.effects,
            artifact_operation: artifacts.map(|block| block.operation.as_str()),
            hosts: https
                .map(|block| Texts::new(arena, block.allow_hosts.iter().map(String::as_str))),
        }
    }
}
