//! Describes the requests and answers of Anthropic's Messages protocol.

use super::Shape::{self, *};
use super::common::{CACHE_CONTROL, TEXT_BLOCK};
use super::{Counts, Definition, Members};
use crate::api::Usage;
use crate::json::Value;

pub const DEFINITION: Definition = Definition {
    name: "anthropic-messages",
    secret_key: "ANTHROPIC_API_KEY",
    has_completion_bound: false,
    members: MEMBERS,
    is_message,
    choices: |_| 1,
    usage,
};

fn is_message(answer: Value<'_>) -> bool {
    answer.at("/type").as_str() == Some("message")
        && answer.at("/role").as_str() == Some("assistant")
        && matches!(answer.at("/content"), Value::Array(_))
}

fn usage(counts: &mut Counts<'_>) -> Usage {
    let read = counts.at("/cache_read_input_tokens").unwrap_or(0);
    let written = counts.at("/cache_creation_input_tokens").unwrap_or(0);
    let uncached = counts.at("/input_tokens");
    Usage {
        input_tokens: uncached.map(|tokens| tokens.saturating_add(read).saturating_add(written)),
        cached_input_tokens: read,
        cache_write_tokens: written,
        output_tokens: counts.at("/output_tokens"),
    }
}

const MEMBERS: Members = Members {
    scalars: &[],
    others: &[
        ("messages", List(&MESSAGE)),
        // Only custom tools are allowed. The provider may run any other type itself, outside the output bound.
        ("tools", List(&Typed(&[("custom", TOOL), ("", TOOL)]))),
        (
            "tool_choice",
            Typed(&[
                ("auto", TOOL_CHOICE),
                ("any", TOOL_CHOICE),
                ("tool", TOOL_CHOICE),
                ("none", TOOL_CHOICE),
            ]),
        ),
        (
            "output_config",
            Object(Members { scalars: &["effort"], others: &[("format", OUTPUT_FORMAT)] }),
        ),
        ("output_format", OUTPUT_FORMAT),
    ],
};

const OUTPUT_FORMAT: Shape =
    Typed(&[("json_schema", Members { scalars: &[], others: &[("schema", Schema)] })]);

const TOOL: Members = Members {
    scalars: &["name", "description", "strict", "defer_loading", "eager_input_streaming"],
    others: &[
        ("input_schema", Schema),
        ("input_examples", Data),
        ("allowed_callers", List(&Word(&["direct"]))),
        ("cache_control", CACHE_CONTROL),
    ],
};

const TOOL_CHOICE: Members = Members::scalars(&["name", "disable_parallel_tool_use"]);

const MESSAGE: Shape = Object(Members {
    scalars: &[],
    others: &[
        ("content", StringOr(&Scalar, &List(&BLOCK))),
        ("role", Word(&["user", "assistant", "system"])),
    ],
});

type Block = (&'static str, Members);

const BLOCK: Shape = Typed(&[
    TEXT,
    IMAGE,
    DOCUMENT,
    SEARCH_RESULT,
    TOOL_USE,
    TOOL_RESULT,
    ("thinking", Members::scalars(&["thinking", "signature"])),
    ("redacted_thinking", Members::scalars(&["data"])),
]);

const TEXT: Block = ("text", TEXT_BLOCK);

const INLINE_SOURCE: Block =
    ("base64", Members { scalars: &["media_type"], others: &[("data", Base64)] });

const IMAGE: Block = (
    "image",
    Members {
        scalars: &[],
        others: &[("source", Typed(&[INLINE_SOURCE])), ("cache_control", CACHE_CONTROL)],
    },
);

const CITATIONS_SWITCH: Shape = Object(Members::scalars(&["enabled"]));

const DOCUMENT: Block = (
    "document",
    Members {
        scalars: &["title", "context"],
        others: &[
            ("source", DOCUMENT_SOURCE),
            ("citations", CITATIONS_SWITCH),
            ("cache_control", CACHE_CONTROL),
        ],
    },
);

const DOCUMENT_SOURCE: Shape = Typed(&[
    INLINE_SOURCE,
    ("text", Members::scalars(&["media_type", "data"])),
    (
        "content",
        Members {
            scalars: &[],
            others: &[("content", StringOr(&Scalar, &List(&Typed(&[TEXT, IMAGE]))))],
        },
    ),
]);

/// The result of a search that the caller ran. Its `source` is only a label for citations.
const SEARCH_RESULT: Block = (
    "search_result",
    Members {
        scalars: &["source", "title"],
        others: &[
            ("content", List(&Typed(&[TEXT]))),
            ("citations", CITATIONS_SWITCH),
            ("cache_control", CACHE_CONTROL),
        ],
    },
);

const TOOL_USE: Block = (
    "tool_use",
    Members {
        scalars: &["id", "name"],
        others: &[
            ("input", Data),
            ("caller", Typed(&[("direct", Members::scalars(&[]))])),
            ("toolset_name", Null),
            ("cache_control", CACHE_CONTROL),
        ],
    },
);

const TOOL_RESULT: Block = (
    "tool_result",
    Members {
        scalars: &["tool_use_id", "is_error", "status"],
        others: &[
            ("content", StringOr(&Scalar, &List(&Typed(&[TEXT, IMAGE, DOCUMENT, SEARCH_RESULT])))),
            ("cache_control", CACHE_CONTROL),
        ],
    },
);
