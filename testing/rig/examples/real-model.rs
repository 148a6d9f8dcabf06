//! Compares llama.cpp's own count of the tokens that it made with the ledger. `scripts/real-model` runs it.
//!
//! Usage: real-model CELLN_AUTHZ LLAMA_SERVER MODEL

use std::process::{Command, ExitCode, Stdio};

use celln_authz_rig::{
    Deployment, Process, Provider, Signal, Store, client, eventually, free_port,
};
use serde_json::{Value, json};

const BOUND: u64 = 20;
const MALFORMED: &str = "400 MODEL_REQUEST_MALFORMED";
const FORBIDDEN: &str = "403 MODEL_AUTH_FORBIDDEN";
const OVERSPENT: &str = "502 AUTH_PROVIDER_USAGE_EXCEEDS_RESERVATION";

struct Llama {
    _process: Process,
    origin: String,
}

impl Llama {
    async fn start(program: &str, model: &str) -> Self {
        let port = free_port();
        let mut command = Command::new(program);
        command
            .args(["--model", model, "--host", "127.0.0.1", "--port", &port.to_string()])
            .args(["--metrics", "--parallel", "8", "--ctx-size", "16384", "--threads", "1"])
            .args(["--chat-template", "chatml", "--offline"])
            .stdout(Stdio::null())
            .stderr(Stdio::null());
        let process = Process::start(&mut command, Signal::KILL);
        let llama = Self { _process: process, origin: format!("http://127.0.0.1:{port}") };
        eventually("llama.cpp is ready", async || llama.tokens_made().await.is_some()).await;
        llama
    }

    async fn tokens_made(&self) -> Option<u64> {
        let response = client().get(format!("{}/metrics", self.origin)).send().await;
        let metrics = response.ok()?.text().await.ok()?;
        let mut lines = metrics.lines();
        lines.find_map(|line| line.strip_prefix("llamacpp:tokens_predicted_total ")?.parse().ok())
    }
}

/// Returns the cases. Each has a `verdict`, and the `tokens` that the server must make. A case may also have `body`
/// members, connection `parameters`, names that the operator has `allowed`, and the flag `anthropic`.
fn cases(image_url: &str) -> Vec<Value> {
    let part = |part| json!({"messages": [{"role": "user", "content": [part]}]});
    let mut cases = vec![
        json!({"verdict": "200", "tokens": BOUND}),
        json!({"verdict": "200", "tokens": BOUND, "anthropic": true}),
        json!({"verdict": "200", "tokens": BOUND, "body": {"max_tokens": null, "max_completion_tokens": BOUND}}),
        json!({"verdict": "200", "tokens": BOUND, "parameters": {"min_p": 0.1, "chat_template_kwargs": {"enable_thinking": false}}}),
        json!({"verdict": FORBIDDEN, "tokens": 0, "body": {"n": 8}}),
        json!({"verdict": FORBIDDEN, "tokens": 0, "body": part(json!({"type": "image_url", "image_url": {"url": image_url}}))}),
        json!({"verdict": FORBIDDEN, "tokens": 0, "body": part(json!({"type": "file", "file": {"file_id": "file-1"}}))}),
        json!({"verdict": OVERSPENT, "tokens": 8 * BOUND, "parameters": {"n_cmpl": 8}, "allowed": ["n_cmpl"]}),
        json!({"verdict": OVERSPENT, "tokens": 100, "parameters": {"n_predict": 100}, "allowed": ["n_predict"]}),
        json!({"verdict": OVERSPENT, "tokens": 300, "parameters": {"n_cmpl": 3, "n_predict": 100}, "allowed": ["n_cmpl", "n_predict"]}),
    ];
    for escape in [
        json!({"n_cmpl": 8}),
        json!({"n_predict": 1000}),
        json!({"models": ["other"]}),
        json!({"fallbacks": ["other"]}),
        json!({"web_search_options": {}}),
    ] {
        cases.push(json!({"verdict": FORBIDDEN, "tokens": 0, "parameters": escape}));
        cases.push(json!({"verdict": MALFORMED, "tokens": 0, "body": escape}));
    }
    cases
}

/// Makes a case's call. Returns the gateway's verdict, and the tokens that the ledger has charged and observed.
async fn call(binary: &str, origin: &str, case: &Value) -> (String, [Value; 2]) {
    let mut deployment = Deployment::new(binary, Store::Sqlite, origin).await;
    let (protocol, path) = match case["anthropic"] == true {
        true => ("anthropic-messages", "messages"),
        false => ("openai-chat", "chat/completions"),
    };
    deployment.world = (deployment.world.clone())
        .with("/connection/spec/endpoint", format!("{origin}/v1/{path}"))
        .with("/connection/spec/parameters", case["parameters"].clone())
        .with("/connection/spec/protocol", protocol)
        .with("/base/spec/routes/0/protocol", protocol)
        .with("/tier/spec/routes/0/protocol", protocol);
    deployment.publish(&deployment.world);
    if let Some(names) = case.get("allowed") {
        deployment.config["allowedParameters"] = json!({origin: names});
    }
    let gateway = deployment.start();
    let grant = deployment.grant("run");
    gateway.register(&grant).await.is("204");
    let mut request = json!({"model": "m", "max_tokens": BOUND, "messages": [{"role": "user", "content": "Hello"}]});
    for (name, value) in case["body"].as_object().into_iter().flatten() {
        request[name] = value.clone();
    }
    let verdict = gateway.invoke(&grant, "1", request).await.verdict();
    let ledger = deployment.ledger("run");
    (verdict, ["reserved", "observed"].map(|total| ledger[total]["outputTokens"].clone()))
}

#[tokio::main]
async fn main() -> ExitCode {
    let [_, binary, program, model] = Vec::from_iter(std::env::args()).try_into().unwrap();
    let llama = Llama::start(&program, &model).await;
    let image_host = Provider::start(false);
    let mut all_held = true;
    for case in cases(&format!("{}/a.png", image_host.origin)) {
        let before = llama.tokens_made().await.unwrap();
        let (verdict, [charged, observed]) = call(&binary, &llama.origin, &case).await;
        let made = llama.tokens_made().await.unwrap() - before;
        let holds = case["verdict"] == verdict
            && [&case["tokens"], &charged, &observed].iter().all(|tokens| **tokens == made)
            && image_host.calls() == 0;
        let word = if holds { "ok" } else { "FAILED" };
        println!("{word}: made {made}, charged {charged}, observed {observed}, {verdict}: {case}");
        all_held &= holds;
    }
    if all_held { ExitCode::SUCCESS } else { ExitCode::FAILURE }
}
