//! Checks that a forwarded request has the route's model and exactly the output bound that was reserved, and that no
//! delivered answer has used more than that.
#![no_main]

use celln_authz_rules::api::{AnswerVerdict, BodyRules, Connection, Protocol};
use celln_authz_rules::{check_model_answer, check_model_request};
use celln_authz_testing::items;
use serde_json::Value;

libfuzzer_sys::fuzz_target!(|json: &[u8]| {
    for protocol in Protocol::ALL {
        let answer = check_model_answer(json, protocol, 10).unwrap();
        assert!(
            answer.verdict != AnswerVerdict::Accepted || answer.usage.output_tokens <= Some(10)
        );
    }
    for (protocol, rename_max_tokens, tool_types) in [
        ("openai-chat", true, ["function"; 2]),
        ("openai-chat", false, ["function"; 2]),
        ("anthropic-messages", false, ["custom", ""]),
    ] {
        let connection = Connection {
            endpoint: String::new(),
            request_tokens: 512,
            parameters: r#"{"seed":7}"#.into(),
        };
        let rules = BodyRules {
            protocol: protocol.into(),
            model: "m".into(),
            turn_tokens: 600,
            connection,
            rename_max_tokens,
            allowed_parameters: Vec::new(),
        };
        let Ok(checked) = check_model_request(json, &rules) else { continue };
        let asked: Value = serde_json::from_slice(json).unwrap();
        let sent: Value = checked.body.parse().unwrap();
        assert_eq!(checked.canonical, serde_json_canonicalizer::to_string(&asked).unwrap());
        assert!(
            sent["model"] == "m"
                && sent["seed"] == 7
                && sent["stream"] != true
                && sent.get("n").is_none()
        );
        let bounds = ["max_tokens", "max_completion_tokens"]
            .into_iter()
            .filter_map(|name| sent.get(name).filter(|bound| !bound.is_null()));
        assert_eq!(Vec::from_iter(bounds), [checked.output_tokens]);
        assert!((1..=512).contains(&checked.output_tokens));
        assert!(
            items(&sent["tools"])
                .filter(|tool| !tool.is_null())
                .all(|tool| tool_types.contains(&tool["type"].as_str().unwrap_or_default()))
        );
    }
});
