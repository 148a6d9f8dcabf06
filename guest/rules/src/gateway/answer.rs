//! Decides whether a provider's answer may be delivered, and reads how many tokens it used.

use bumpalo::Bump;

use crate::api::{AnswerVerdict, Failure, ModelAnswer, Protocol, Usage};
use crate::field_error::{Verdict, bytes};
use crate::json::Parser;
use crate::protocol::Counts;

const MAX_ANSWER_BYTES: i64 = 32 << 20;

pub fn check_model_answer(
    json: &[u8],
    protocol: Protocol,
    reserved_tokens: u64,
) -> Result<ModelAnswer, Failure> {
    bytes("", json.len(), 0..=MAX_ANSWER_BYTES).or_mistake("answer")?;
    let arena = Bump::new();
    let definition = protocol.definition();
    // Text that does not parse is judged as null, which has no usage and is not a message.
    let answer = Parser::new(&arena).with_any_number(json).unwrap_or_default();
    let mut counts = Counts::of(answer);
    let usage = (definition.usage)(&mut counts);

    let choices = (definition.choices)(answer) as u64;
    if choices > 1 {
        // llama.cpp reports the usage of one choice, and each of the others may have run to the bound.
        let each = usage.output_tokens.unwrap_or(0).max(reserved_tokens);
        let usage = Usage { output_tokens: Some(each.saturating_mul(choices)), ..usage };
        return Ok(ModelAnswer { verdict: AnswerVerdict::SeveralChoices, usage });
    }
    let verdict = if usage.output_tokens.is_some_and(|tokens| tokens > reserved_tokens) {
        AnswerVerdict::UsageExceeded
    } else if counts.is_malformed
        || !answer.at("/error").is_null()
        || !(definition.is_message)(answer)
    {
        AnswerVerdict::Invalid
    } else {
        AnswerVerdict::Accepted
    };
    Ok(ModelAnswer { verdict, usage })
}
