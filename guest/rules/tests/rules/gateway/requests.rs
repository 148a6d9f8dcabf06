//! Tests which requests may reach a provider.

use celln_authz_rules::check_model_request;

use super::*;

fn body_rules(protocol: &str) -> BodyRules {
    let connection = Connection {
        endpoint: String::new(),
        request_tokens: 512,
        parameters: r#"{"top_k":5}"#.into(),
    };
    BodyRules {
        protocol: protocol.into(),
        model: "m".into(),
        turn_tokens: 1000,
        connection,
        rename_max_tokens: false,
        allowed_parameters: Vec::new(),
    }
}

fn body(changes: &Value) -> Vec<u8> {
    let mut body = json!({"model": "m", "messages": [], "max_tokens": 10});
    changes.as_object().unwrap().iter().for_each(|(name, value)| body[name] = value.clone());
    body.to_string().into()
}

#[test]
fn each_body_rule() {
    let malformed = |path| format!("ModelRequestMalformed {path}");
    let forbidden = |path| format!("ModelAuthForbidden {path}");
    let accept = || "accept".to_owned();
    let both = |changes, verdict: String| (changes, verdict.clone(), verdict);
    for (changes, for_openai, for_anthropic) in [
        both(json!({"temperature": 0.7, "n": 1, "stream": false, "max_tokens": 512}), accept()),
        both(json!({"max_tokens": 1, "n": null, "stream": null, "tools": null}), accept()),
        both(json!({"Model": "m"}), malformed("/Model")),
        both(json!({"stream_options": {}}), malformed("/stream_options")),
        both(json!({"stream": "no"}), malformed("/stream")),
        both(json!({"max_tokens": 10.5}), malformed("/max_tokens")),
        both(json!({"max_completion_tokens": 10}), malformed("/max_completion_tokens")),
        both(json!({"seed": 1_u64 << 53}), malformed("/seed")),
        both(json!({"messages": [{"a": [-1e16]}]}), malformed("/messages/0/a/0")),
        both(json!({"seed": (1_u64 << 53) - 1}), accept()),
        both(json!({"stream": true}), "ModelStreamingUnsupported /stream".into()),
        both(json!({"model": "M"}), forbidden("/model")),
        both(json!({"messages": null}), forbidden("/messages")),
        both(json!({"n": 2}), forbidden("/n")),
        both(json!({"n": 0}), forbidden("/n")),
        both(json!({"top_k": 5}), forbidden("/top_k")),
        both(json!({"max_tokens": null}), forbidden("/max_tokens")),
        both(json!({"max_tokens": 0}), forbidden("/max_tokens")),
        both(json!({"max_tokens": 513}), forbidden("/max_tokens")),
        both(json!({"tools": [{"type": "web_search"}]}), forbidden("/tools/0/type")),
        both(json!({"tools": ["web_search"]}), forbidden("/tools/0/type")),
        (
            json!({"max_tokens": null, "max_completion_tokens": 10}),
            accept(),
            malformed("/max_completion_tokens"),
        ),
        (
            json!({"max_tokens": null, "max_completion_tokens": 513}),
            forbidden("/max_completion_tokens"),
            malformed("/max_completion_tokens"),
        ),
        (json!({"tools": [{"type": "function"}]}), accept(), forbidden("/tools/0/type")),
        (
            json!({"tools": [{"type": "custom"}, {"name": "a"}]}),
            forbidden("/tools/0/type"),
            accept(),
        ),
        (
            json!({"tools": [{"type": "function"}, {"name": "a"}]}),
            forbidden("/tools/1/type"),
            forbidden("/tools/0/type"),
        ),
    ] {
        let judged = ["openai-chat", "anthropic-messages"]
            .map(|protocol| verdict(check_model_request(&body(&changes), &body_rules(protocol))));
        assert_eq!(judged, [for_openai, for_anthropic], "{changes}");
    }

    let plain = body(&json!({}));
    let rules = body_rules("openai-chat");
    assert_eq!(
        verdict(check_model_request(&plain, &body_rules("none"))),
        "ModelProtocolUnsupported /protocol"
    );
    for (turn_tokens, expected) in [(10, accept()), (9, forbidden("/max_tokens"))] {
        assert_eq!(
            verdict(check_model_request(&plain, &BodyRules { turn_tokens, ..rules.clone() })),
            expected
        );
    }
    for (length, expected) in [(262_144, "accept"), (262_145, "ModelRequestMalformed")] {
        let padded = [plain.clone(), vec![b' '; length - plain.len()]].concat();
        assert_eq!(verdict(check_model_request(&padded, &rules)), expected);
    }
}

#[test]
fn the_digest_is_of_the_canonical_form_and_the_provider_gets_the_callers_order() {
    let sent = br#"{ "n": 1, "model": "m", "max_tokens": 10, "metadata": {"working": 0.70, "answer": 1e2}, "messages": [] }"#;
    let canonical = r#"{"max_tokens":10,"messages":[],"metadata":{"answer":100,"working":0.7},"model":"m","n":1}"#;
    let rules = BodyRules { rename_max_tokens: true, ..body_rules("openai-chat") };
    let renamed = check_model_request(sent, &rules).unwrap();
    assert_eq!(
        renamed.body,
        r#"{"model":"m","max_completion_tokens":10,"metadata":{"working": 0.70, "answer": 1e2},"messages":[],"top_k":5}"#
    );
    assert_eq!((&*renamed.canonical, renamed.output_tokens), (canonical, 10));
}

#[test]
fn the_origin_alone_names_the_bound() {
    for asked in [
        json!({}),
        json!({"max_completion_tokens": null}),
        json!({"max_tokens": null, "max_completion_tokens": 10}),
    ] {
        for (rename_max_tokens, name) in [(false, "max_tokens"), (true, "max_completion_tokens")] {
            let rules = BodyRules { rename_max_tokens, ..body_rules("openai-chat") };
            let sent = check_model_request(&body(&asked), &rules).unwrap().body;
            assert_eq!(sent.matches("_tokens").count(), 1, "{sent}");
            assert_eq!(sent.parse::<Value>().unwrap()[name], 10, "{sent}");
        }
    }
}

#[test]
fn one_list_serves_the_body_and_the_parameters() {
    let escapes = "n_predict n_cmpl max_new_tokens max_output_tokens best_of prediction extra_body models fallbacks \
                   web_search_options mcp_servers container service_tier speed inference_geo modalities audio unheard_of";
    for protocol in ["openai-chat", "anthropic-messages"] {
        let as_parameters = |members: &Value, allowed: &[&str]| {
            let mut rules = body_rules(protocol);
            rules.connection.parameters = members.to_string();
            rules.allowed_parameters = allowed.iter().map(|name| (*name).into()).collect();
            verdict(check_model_request(&body(&json!({})), &rules))
        };
        let in_body = |members: &Value, allowed: &str| {
            let rules =
                BodyRules { allowed_parameters: vec![allowed.into()], ..body_rules(protocol) };
            verdict(check_model_request(&body(members), &rules))
        };
        for name in escapes.split(' ') {
            let members = json!({name: 2});
            assert_eq!(in_body(&members, name), format!("ModelRequestMalformed /{name}"));
            assert_eq!(as_parameters(&members, &["other"]), format!("ModelAuthForbidden /{name}"));
            assert_eq!(as_parameters(&members, &[name]), "accept");
        }
        for name in ["n", "max_completion_tokens", "stream_options", "tools", "user"] {
            assert_eq!(
                as_parameters(&json!({name: 1}), &[name]),
                format!("ModelAuthForbidden /{name}")
            );
        }
        let thinking = |tokens| json!({"thinking": {"type": "enabled", "budget_tokens": tokens}});
        for (members, expected) in [
            (json!({"min_p": 0.1, "chat_template_kwargs": {"enable_thinking": false}}), "accept"),
            (thinking(10), "accept"),
            (thinking(11), "ModelAuthForbidden /thinking/budget_tokens"),
            (thinking(-1), "ModelAuthForbidden /thinking/budget_tokens"),
            (json!({"temperature": {"n_predict": 9}}), "ModelAuthForbidden /temperature"),
            (
                json!({"chat_template_kwargs": {"chat_template": "x"}}),
                "ModelAuthForbidden /chat_template_kwargs/chat_template",
            ),
        ] {
            assert_eq!([in_body(&members, ""), as_parameters(&members, &[])], [expected; 2]);
        }
    }
}

/// Returns `text` or `media` for a message that is accepted, and otherwise the path within it of what is refused.
fn judge_message(protocol: &str, message: &Value) -> String {
    match check_model_request(&body(&json!({"messages": [message]})), &body_rules(protocol)) {
        Ok(request) => if request.has_media { "media" } else { "text" }.into(),
        refused => verdict(refused).replace("ModelAuthForbidden /messages/0", ""),
    }
}

fn judge_part(protocol: &str, part: &Value) -> String {
    judge_message(protocol, &json!({"role": "user", "content": [part]})).replacen(
        "/content/0",
        "",
        1,
    )
}

#[test]
fn openai_parts_are_text_or_inline() {
    let image =
        |url: &str| json!({"type": "image_url", "image_url": {"url": url, "detail": "low"}});
    let cached = |ttl| json!({"type": "text", "text": "", "cache_control": {"type": "ephemeral", "ttl": ttl}});
    let file = |file| json!({"type": "file", "file": file});
    let audio =
        |data| json!({"type": "input_audio", "input_audio": {"data": data, "format": "wav"}});
    for (part, expected) in [
        (
            json!({"type": "text", "text": "https://a.example", "cache_control": {"type": "ephemeral"}}),
            "text",
        ),
        (cached("5m"), "text"),
        (cached("1h"), "/cache_control/ttl"),
        (image("data:image/png;base64,iVBOR+/="), "media"),
        (image("https://a.example/a.png"), "/image_url/url"),
        (image("file:///etc/passwd"), "/image_url/url"),
        (image("https://a.example/data:image/png;base64,AA"), "/image_url/url"),
        (image("data:image/png;base64,https://a.example"), "/image_url/url"),
        (image("data:image/svg+xml;base64,AA"), "/image_url/url"),
        (image("AAAA"), "/image_url/url"),
        (json!({"type": "image_url", "image_url": "https://a.example"}), "/image_url"),
        (json!({"image_url": {"url": "https://a.example"}}), "/type"),
        (
            json!({"type": "text", "text": "", "image_url": {"url": "https://a.example"}}),
            "/image_url",
        ),
        (json!({"type": "video_url", "video_url": {"url": "https://a.example"}}), "/type"),
        (
            file(json!({"filename": "a.pdf", "file_data": "data:application/pdf;base64,AA"})),
            "media",
        ),
        (file(json!({"file_data": "https://a.example/a.pdf"})), "/file/file_data"),
        (file(json!({"file_id": "file-1"})), "/file/file_id"),
        (audio("UklG\nRg=="), "media"),
        (audio("https://a.example/a.wav"), "/input_audio/data"),
    ] {
        assert_eq!(judge_part("openai-chat", &part), expected, "{part}");
    }
    let call = json!({"id": "1", "index": 0, "type": "function", "function": {"name": "f", "arguments": "{}"}});
    let echoed = json!({
        "role": "assistant", "content": null, "refusal": null, "annotations": [], "audio": null,
        "function_call": null, "reasoning_content": "So", "tool_calls": [call],
    });
    for (message, expected) in [
        (echoed, "text"),
        (
            json!({"role": "tool", "tool_call_id": "1", "content": [image("https://a.example")]}),
            "/content/0/image_url/url",
        ),
        (json!({"role": "user", "content": image("https://a.example")}), "/content"),
        (json!({"role": "assistant", "audio": {"id": "audio-1"}}), "/audio"),
        (json!({"role": "user", "images": ["https://a.example"]}), "/images"),
    ] {
        assert_eq!(judge_message("openai-chat", &message), expected, "{message}");
    }
}

#[test]
fn anthropic_parts_are_text_or_inline_at_every_depth() {
    let image = |source| json!({"type": "image", "source": source});
    let document = |source| json!({"type": "document", "source": source});
    let in_document = |part| document(json!({"type": "content", "content": [part]}));
    let in_result = |part| json!({"type": "tool_result", "tool_use_id": "1", "content": [part]});
    let url = || json!({"type": "url", "url": "https://a.example"});
    let inline = || json!({"type": "base64", "media_type": "image/png", "data": "AA=="});
    for (part, expected) in [
        (json!({"type": "thinking", "thinking": "So", "signature": "AA"}), "text"),
        (json!({"type": "tool_use", "id": "1", "name": "f", "input": image(url())}), "text"),
        (document(json!({"type": "text", "media_type": "text/plain", "data": "a: b"})), "text"),
        (in_result(in_document(image(inline()))), "media"),
        (image(url()), "/source/type"),
        (document(json!({"type": "file", "file_id": "1"})), "/source/type"),
        (image(json!({"type": "base64", "url": "https://a.example"})), "/source/url"),
        (in_result(image(url())), "/content/0/source/type"),
        (in_result(in_document(image(url()))), "/content/0/source/content/0/source/type"),
        (json!({"type": "container_upload", "file_id": "1"}), "/type"),
        (json!({"type": "server_tool_use", "id": "1"}), "/type"),
    ] {
        assert_eq!(judge_part("anthropic-messages", &part), expected, "{part}");
    }
    let system = body(&json!({"system": [image(url())]}));
    let judged = verdict(check_model_request(&system, &body_rules("anthropic-messages")));
    assert_eq!(judged, "ModelAuthForbidden /system/0/type");
}

#[test]
fn a_schema_refers_only_to_itself() {
    let refused = "ModelAuthForbidden /response_format/json_schema/schema/anyOf/0/$ref";
    for (target, expected) in [("#/$defs/a", "accept"), ("https://a.example/a.json", refused)] {
        let schema =
            json!({"properties": {"$ref": {"type": "string"}}, "anyOf": [{"$ref": target}]});
        let format = json!({"type": "json_schema", "json_schema": {"name": "a", "schema": schema}});
        let request = body(&json!({"response_format": format}));
        assert_eq!(verdict(check_model_request(&request, &body_rules("openai-chat"))), expected);
    }
}

#[test]
fn a_refusal_has_the_path_and_not_the_value() {
    for (json, path) in [
        (r#"{"tools":[0,{"maximum":9223372036854775807}]}"#, "/tools/1/maximum"),
        (r#"{"messages":[{"role":"a","role":"b"}]}"#, "/messages/0/role"),
        (r#"{"messages":[0,{"content":"\ud800"}]}"#, "/messages/1/content"),
        (r#"{"model":"other"}"#, "/model"),
        (r#"{"model":"m","messages":[],"max_tokens":9999}"#, "/max_tokens"),
    ] {
        match check_model_request(json.as_bytes(), &body_rules("openai-chat")) {
            Err(Failure::Refused(refusal)) => {
                assert_eq!((&*refusal.path, refusal.found), (path, None))
            }
            other => panic!("{other:?}"),
        }
    }
}
