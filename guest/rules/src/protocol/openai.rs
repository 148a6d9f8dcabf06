//! Describes the requests and answers of OpenAI's chat completions, which most other servers speak too.

use super::Shape::{self, *};
use super::common::CACHE_CONTROL;
use super::{Counts, Definition, Members};
use crate::api::Usage;
use crate::json::Value;

pub const DEFINITION: Definition = Definition {
    name: "openai-chat",
    secret_key: "OPENAI_API_KEY",
    has_completion_bound: true,
    members: MEMBERS,
    is_message,
    choices: |answer| answer.at("/choices").items().len(),
    usage,
};

fn is_message(answer: Value<'_>) -> bool {
    let is_assistants =
        |choice: &Value<'_>| choice.at("/message/role").as_str() == Some("assistant");
    answer.at("/choices").items().first().is_some_and(is_assistants)
}

fn usage(counts: &mut Counts<'_>) -> Usage {
    let input_tokens = counts.at("/prompt_tokens");
    let total = counts.at("/total_tokens");
    // The output is also derived from the total, because xAI counts reasoning tokens only there.
    let rest_of_total = total.zip(input_tokens).and_then(|(total, input)| total.checked_sub(input));
    Usage {
        input_tokens,
        cached_input_tokens: counts.at("/prompt_tokens_details/cached_tokens").unwrap_or(0),
        cache_write_tokens: counts.at("/prompt_tokens_details/cache_write_tokens").unwrap_or(0),
        output_tokens: counts.at("/completion_tokens").max(rest_of_total),
    }
}

const MEMBERS: Members = Members {
    scalars: &[
        "reasoning_effort",
        "reasoning_format",
        "verbosity",
        "logprobs",
        "top_logprobs",
        "prompt_cache_key",
        "prompt_cache_retention",
        "safety_identifier",
    ],
    others: &[
        ("messages", List(&MESSAGE)),
        ("tools", List(&TOOL)),
        ("tool_choice", StringOr(&Word(&["none", "auto", "required", "any"]), &TOOL_CHOICE)),
        ("logit_bias", Data),
        ("prompt_cache_options", CACHE_MODE),
        // This switch may only be off, because the servers that take it do not count thinking against the output bound.
        ("enable_thinking", False),
        (
            "reasoning",
            Object(Members {
                scalars: &["effort", "enabled", "exclude"],
                others: &[("max_tokens", WithinBound)],
            }),
        ),
    ],
};

/// The shape of a message. Callers send a model's own messages back, so it includes the members that servers add to
/// them.
const MESSAGE: Shape = Object(Members {
    scalars: &["name", "tool_call_id", "refusal", "reasoning", "reasoning_content"],
    others: &[
        ("content", StringOr(&Scalar, &List(&PART))),
        ("role", Word(&["system", "developer", "user", "assistant", "tool", "function"])),
        ("tool_calls", List(&Typed(&[("function", TOOL_CALL), ("", TOOL_CALL)]))),
        ("function_call", FUNCTION_CALL),
        ("reasoning_details", List(&REASONING_DETAIL)),
        ("extra_content", THOUGHT_SIGNATURE),
        ("cache_control", CACHE_CONTROL),
        // The list must hold no annotation, because only a search that the provider ran would leave one.
        ("annotations", List(&Null)),
        // Audio is refused here, because an audio ID refers to data that the provider has stored.
        ("audio", Null),
    ],
});

const CACHE_MODE: Shape = Object(Members::scalars(&["mode", "ttl"]));

/// Defines a content part with one member of its own. Any part may also mark the end of a cached prefix.
macro_rules! part {
    ($name:literal: $shape:expr) => {
        (
            $name,
            Members {
                scalars: &[],
                others: &[
                    ($name, $shape),
                    ("cache_control", CACHE_CONTROL),
                    ("prompt_cache_breakpoint", CACHE_MODE),
                ],
            },
        )
    };
}

const PART: Shape = Typed(&[
    part!("text": Scalar),
    part!("refusal": Scalar),
    part!("image_url": StringOr(&DataUrl, &IMAGE)),
    part!("input_audio": Object(Members { scalars: &["format"], others: &[("data", Base64)] })),
    part!("file": FILE),
]);

const IMAGE: Shape = Object(Members { scalars: &["detail"], others: &[("url", DataUrl)] });

const FILE: Shape =
    Object(Members { scalars: &["filename"], others: &[("file_data", Base64OrDataUrl)] });

const TOOL_CALL: Members = Members {
    scalars: &["id", "index"],
    others: &[("function", FUNCTION_CALL), ("extra_content", THOUGHT_SIGNATURE)],
};

const FUNCTION_CALL: Shape = Object(Members { scalars: &["name"], others: &[("arguments", Data)] });

/// OpenRouter's form of a model's earlier reasoning.
const REASONING_DETAIL: Shape = Object(Members::scalars(&[
    "type",
    "id",
    "index",
    "format",
    "text",
    "summary",
    "signature",
    "data",
]));

/// Gemini's form of a model's earlier reasoning.
const THOUGHT_SIGNATURE: Shape = Object(Members {
    scalars: &[],
    others: &[("google", Object(Members::scalars(&["thought_signature"])))],
});

/// A function tool, which the caller runs. The provider would run any other type of tool itself, outside the output
/// bound and the HTTPS limits.
const TOOL: Shape = Typed(&[(
    "function",
    Members {
        scalars: &[],
        others: &[
            (
                "function",
                Object(Members {
                    scalars: &["name", "description", "strict"],
                    others: &[("parameters", Schema)],
                }),
            ),
            ("cache_control", CACHE_CONTROL),
        ],
    },
)]);

const TOOL_CHOICE: Shape = Typed(&[
    (
        "function",
        Members { scalars: &[], others: &[("function", Object(Members::scalars(&["name"])))] },
    ),
    (
        "allowed_tools",
        Members {
            scalars: &[],
            others: &[(
                "allowed_tools",
                Object(Members { scalars: &["mode"], others: &[("tools", List(&TOOL))] }),
            )],
        },
    ),
]);
