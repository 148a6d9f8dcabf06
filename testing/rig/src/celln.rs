//! Provides a fake Celln that gives whatever answers a test has queued, and keeps what it received.

use std::collections::VecDeque;
use std::io;
use std::sync::{Arc, Mutex};

use http_body_util::{BodyExt, Full};
use hyper::body::{Bytes, Incoming};
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper::{HeaderMap, Request, Response};
use hyper_util::rt::TokioIo;
use serde_json::{Value, json};
use tokio::net::TcpListener;

#[derive(Clone)]
pub enum ScriptedReply {
    /// A status of the operation that was asked about, with these members laid over it.
    Status(u16, Value),
    Json(u16, Value),
    Text(u16, &'static str),
    /// The server drops the connection after it has read the request.
    Reset,
    /// The server never answers.
    Hang,
}

#[derive(Clone)]
pub struct Forwarded {
    /// The last part of the path.
    pub call: String,
    pub headers: HeaderMap,
    pub text: String,
}

#[derive(Clone)]
pub struct ScriptedCelln {
    pub url: String,
    script: Arc<Mutex<VecDeque<ScriptedReply>>>,
    received: Arc<Mutex<Vec<Forwarded>>>,
}

impl ScriptedCelln {
    pub const OWNER: &str =
        "sha256:0000000000000000000000000000000000000000000000000000000000000007";

    pub async fn start() -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let url = format!("http://{}", listener.local_addr().unwrap());
        let celln = Self { url, script: Arc::default(), received: Arc::default() };
        let serving = celln.clone();
        tokio::spawn(async move {
            while let Ok((stream, _)) = listener.accept().await {
                let celln = serving.clone();
                tokio::spawn(async move {
                    let service = service_fn(|request| celln.answer(request));
                    drop(
                        http1::Builder::new().serve_connection(TokioIo::new(stream), service).await,
                    );
                });
            }
        });
        celln
    }

    /// Replaces the queue of answers. When the queue is empty, a prepare gets an ID of Celln's own, and any other call
    /// gets a 500.
    pub fn queue_replies(&self, answers: impl IntoIterator<Item = ScriptedReply>) {
        *self.script.lock().unwrap() = answers.into_iter().collect();
    }

    pub fn received(&self, call: &str) -> Vec<Forwarded> {
        self.received.lock().unwrap().iter().filter(|other| other.call == call).cloned().collect()
    }

    async fn answer(&self, request: Request<Incoming>) -> io::Result<Response<Full<Bytes>>> {
        let (head, body) = request.into_parts();
        let text =
            String::from_utf8(body.collect().await.map_err(io::Error::other)?.to_bytes().into())
                .unwrap();
        let call = head.uri.path().rsplit('/').next().unwrap();
        let body = text.parse().unwrap_or(Value::Null);
        let usual = match call {
            "prepare" => ScriptedReply::Json(
                200,
                json!({"id": celln_authz::sha256(body.to_string()), "owner": Self::OWNER}),
            ),
            _ => ScriptedReply::Text(500, "nothing is scripted"),
        };
        let say = self.script.lock().unwrap().pop_front().unwrap_or(usual);
        self.received.lock().unwrap().push(Forwarded {
            call: call.into(),
            headers: head.headers,
            text,
        });
        let (code, text) = match say {
            ScriptedReply::Status(code, mut status) => {
                let members = status.as_object_mut().unwrap();
                members.entry("id").or_insert(body["id"].clone());
                members.entry("owner").or_insert(Self::OWNER.into());
                (code, status.to_string())
            }
            ScriptedReply::Json(code, json) => (code, json.to_string()),
            ScriptedReply::Text(code, text) => (code, text.into()),
            ScriptedReply::Reset => return Err(io::Error::other("reset")),
            ScriptedReply::Hang => std::future::pending().await,
        };
        Ok(Response::builder().status(code).body(text.into()).unwrap())
    }
}
