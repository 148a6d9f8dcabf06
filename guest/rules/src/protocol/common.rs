//! Lists what a request may hold in every protocol.

use super::Members;
use super::Shape::{self, *};

pub const MEMBERS: Members = Members {
    scalars: &[
        "model",
        "max_tokens",
        "max_completion_tokens",
        "n",
        "stream",
        "user",
        "parallel_tool_calls",
        // The remaining scalars only steer the choice of each token. Most of them are for self-hosted servers.
        "temperature",
        "top_p",
        "top_k",
        "top_a",
        "min_p",
        "typical_p",
        "top_n_sigma",
        "seed",
        "frequency_penalty",
        "presence_penalty",
        "repetition_penalty",
        "repeat_penalty",
        "repeat_last_n",
        "dry_multiplier",
        "dry_base",
        "dry_allowed_length",
        "dry_penalty_last_n",
        "xtc_probability",
        "xtc_threshold",
        "mirostat",
        "mirostat_tau",
        "mirostat_eta",
        "cache_prompt",
    ],
    others: &[
        ("system", StringOr(&Scalar, &List(&Typed(&[("text", TEXT_BLOCK)])))),
        ("stop", STRINGS),
        ("stop_sequences", STRINGS),
        ("metadata", Data),
        ("response_format", RESPONSE_FORMAT),
        ("thinking", THINKING),
        ("cache_control", CACHE_CONTROL),
        // Only these arguments are allowed, because others can replace the chat template itself.
        (
            "chat_template_kwargs",
            Object(Members {
                scalars: &[
                    "enable_thinking",
                    "thinking",
                    "preserve_thinking",
                    "clear_thinking",
                    "reasoning_effort",
                ],
                others: &[("thinking_budget", WithinBound)],
            }),
        ),
    ],
};

/// A cache marker with the five-minute lifetime. Writing to a longer-lived cache costs more than the one `cacheWrite`
/// price that quotas charge.
pub const CACHE_CONTROL: Shape =
    Typed(&[("ephemeral", Members { scalars: &[], others: &[("ttl", Word(&["5m"]))] })]);

pub const TEXT_BLOCK: Members = Members {
    scalars: &["text"],
    others: &[("cache_control", CACHE_CONTROL), ("citations", List(&CITATION))],
};

/// A citation, which a caller sends back as the model made it.
const CITATION: Shape = Object(Members {
    scalars: &[
        "type",
        "cited_text",
        "document_index",
        "document_title",
        "start_char_index",
        "end_char_index",
        "start_page_number",
        "end_page_number",
        "start_block_index",
        "end_block_index",
        "search_result_index",
        "source",
        "title",
    ],
    others: &[("file_id", Null)],
});

const STRINGS: Shape = StringOr(&Scalar, &List(&Scalar));

const RESPONSE_FORMAT: Shape = Typed(&[
    ("text", Members::scalars(&[])),
    ("json_object", Members { scalars: &[], others: &[("schema", Schema)] }),
    (
        "json_schema",
        Members {
            scalars: &[],
            others: &[(
                "json_schema",
                Object(Members {
                    scalars: &["name", "description", "strict"],
                    others: &[("schema", Schema)],
                }),
            )],
        },
    ),
]);

const THINKING: Shape = Typed(&[
    ("enabled", Members { scalars: &["display"], others: &[("budget_tokens", WithinBound)] }),
    ("adaptive", Members::scalars(&["display"])),
    ("between_tools", Members::scalars(&[])),
    ("disabled", Members::scalars(&[])),
]);
