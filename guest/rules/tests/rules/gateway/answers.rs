//! Tests which answers of a provider may be delivered, and what is charged for them.

use celln_authz_rules::check_model_answer;

use super::*;

fn judge(protocol: Protocol, answer: &Value) -> ModelAnswer {
    check_model_answer(answer.to_string().as_bytes(), protocol, 10).unwrap()
}

fn chat(choices: usize, usage: &Value) -> Value {
    json!({"choices": vec![json!({"message": {"role": "assistant"}}); choices], "usage": usage})
}

#[test]
fn the_output_that_is_charged() {
    use AnswerVerdict::*;
    for (choices, usage, expected) in [
        (1, json!({"completion_tokens": 10}), (Accepted, Some(10))),
        (1, json!({"completion_tokens": 11}), (UsageExceeded, Some(11))),
        (
            1,
            json!({"completion_tokens": 3, "prompt_tokens": 90, "total_tokens": 99}),
            (Accepted, Some(9)),
        ),
        (
            1,
            json!({"completion_tokens": 3, "prompt_tokens": 90, "total_tokens": 200}),
            (UsageExceeded, Some(110)),
        ),
        (
            1,
            json!({"completion_tokens": 3, "prompt_tokens": 90, "total_tokens": 0}),
            (Accepted, Some(3)),
        ),
        (1, json!({"prompt_tokens": 90, "total_tokens": 95}), (Accepted, Some(5))),
        (1, json!({"prompt_tokens": 90}), (Accepted, None)),
        (1, json!(null), (Accepted, None)),
        (1, json!({"completion_tokens": u64::MAX}), (UsageExceeded, Some(u64::MAX))),
        (1, json!({"completion_tokens": 3, "total_tokens": "many"}), (Invalid, Some(3))),
        (1, json!({"completion_tokens": -1}), (Invalid, None)),
        (0, json!({"completion_tokens": 3}), (Invalid, Some(3))),
        (3, json!({"completion_tokens": 4}), (SeveralChoices, Some(30))),
        (3, json!({"completion_tokens": 50}), (SeveralChoices, Some(150))),
        (2, json!(null), (SeveralChoices, Some(20))),
    ] {
        let answer = judge(Protocol::OpenaiChat, &chat(choices, &usage));
        assert_eq!((answer.verdict, answer.usage.output_tokens), expected, "{choices} {usage}");
    }
}

#[test]
fn the_input_includes_what_was_cached() {
    let expected = Usage {
        input_tokens: Some(100),
        cached_input_tokens: 60,
        cache_write_tokens: 30,
        output_tokens: Some(2),
    };
    let details = json!({"cached_tokens": 60, "cache_write_tokens": 30});
    let usage =
        json!({"prompt_tokens": 100, "prompt_tokens_details": details, "completion_tokens": 2});
    assert_eq!(judge(Protocol::OpenaiChat, &chat(1, &usage)).usage, expected);
    let usage = json!({"input_tokens": 10, "cache_read_input_tokens": 60, "cache_creation_input_tokens": 30, "output_tokens": 2});
    let message = json!({"type": "message", "role": "assistant", "content": [], "usage": usage});
    assert_eq!(
        judge(Protocol::AnthropicMessages, &message),
        ModelAnswer { verdict: AnswerVerdict::Accepted, usage: expected }
    );
}
