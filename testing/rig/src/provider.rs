//! A model provider that does what each request's `metadata` says, and keeps what it received.
//!
//! | In `metadata` | Effect |
//! |---|---|
//! | `hold: true` | Waits for [`Provider::release`] |
//! | `reset: true` | Drops the connection |
//! | `status`, `body` | Answers with these; `KEY` in the body becomes the key that it was sent |
//! | `times`, `headers` | Gives `status` only that many times for one request, and adds these headers |
//! | `fullUsage` | Reports exactly this as its `usage` |
//! | `usage`, `padding` | Reports that many tokens, or adds that many bytes |

use std::io;
use std::sync::{Arc, Mutex};

use http_body_util::{BodyExt, Full};
use hyper::body::{Bytes, Incoming};
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper::{HeaderMap, Request, Response};
use hyper_util::rt::TokioIo;
use serde_json::{Value, json};
use tokio::net::TcpSocket;
use tokio::sync::watch;

use crate::tls;

#[derive(Clone, Debug)]
pub struct Received {
    pub path: String,
    pub headers: HeaderMap,
    pub text: String,
    pub body: Value,
}

#[derive(Clone)]
pub struct Provider {
    pub origin: String,
    received: Arc<Mutex<Vec<Received>>>,
    released: watch::Sender<bool>,
}

impl Provider {
    pub fn start(with_tls: bool) -> Self {
        Self::start_on(0, with_tls)
    }

    pub fn start_on(port: u16, with_tls: bool) -> Self {
        let socket = TcpSocket::new_v4().unwrap();
        socket.set_reuseaddr(true).unwrap();
        socket.bind(([127, 0, 0, 1], port).into()).unwrap();
        let origin = format!(
            "{}://{}",
            if with_tls { "https" } else { "http" },
            socket.local_addr().unwrap()
        );
        let provider =
            Self { origin, received: Arc::default(), released: watch::Sender::new(false) };
        let listener = socket.listen(4096).unwrap();
        let serving = provider.clone();
        let tls = tls::acceptor();
        tokio::spawn(async move {
            while let Ok((stream, _)) = listener.accept().await {
                let provider = serving.clone();
                let tls = tls.clone();
                stream.set_nodelay(true).unwrap();
                tokio::spawn(async move {
                    let http = http1::Builder::new();
                    let service = service_fn(|request| provider.answer(request));
                    if !with_tls {
                        drop(http.serve_connection(TokioIo::new(stream), service).await);
                    } else if let Ok(stream) = tls.accept(stream).await {
                        drop(http.serve_connection(TokioIo::new(stream), service).await);
                    }
                });
            }
        });
        provider
    }

    pub fn received(&self) -> Vec<Received> {
        self.received.lock().unwrap().clone()
    }

    pub fn last(&self) -> Received {
        self.received.lock().unwrap().last().unwrap().clone()
    }

    pub fn calls(&self) -> usize {
        self.received.lock().unwrap().len()
    }

    pub fn release(&self) {
        self.released.send_replace(true);
    }

    async fn answer(&self, request: Request<Incoming>) -> io::Result<Response<Full<Bytes>>> {
        let (head, body) = request.into_parts();
        let text =
            String::from_utf8(body.collect().await.map_err(io::Error::other)?.to_bytes().into())
                .unwrap();
        let body: Value = text.parse().unwrap_or_default();
        let script = body["metadata"].clone();
        let key = ["authorization", "x-api-key"].iter().find_map(|name| head.headers.get(*name));
        let key =
            key.map_or("", |key| key.to_str().unwrap()).trim_start_matches("Bearer ").to_owned();
        let content = format!(
            "answer-marker {}{}",
            body["user"].as_str().unwrap_or_default(),
            " ".repeat(script["padding"].as_u64().unwrap_or(0) as usize)
        );
        let tokens = script.get("usage").cloned().unwrap_or(json!(1));
        let message = if let Some(usage) = script.get("fullUsage") {
            json!({"choices": [{"message": {"role": "assistant", "content": content}}], "usage": usage})
        } else if head.headers.contains_key("anthropic-version") {
            json!({"type": "message", "role": "assistant", "content": [{"type": "text", "text": content}], "usage": {"output_tokens": tokens}})
        } else {
            json!({"choices": [{"message": {"role": "assistant", "content": content}}], "usage": {"completion_tokens": tokens}})
        };
        let is_over = script["times"].as_u64().is_some_and(|times| {
            self.received().iter().filter(|earlier| earlier.text == text).count() as u64 >= times
        });
        self.received.lock().unwrap().push(Received {
            path: head.uri.to_string(),
            headers: head.headers,
            text,
            body,
        });

        if script["hold"] == true {
            self.released.subscribe().wait_for(|released| *released).await.unwrap();
        }
        if script["reset"] == true {
            return Err(io::Error::other("reset"));
        }
        let body =
            script["body"].as_str().map_or(message.to_string(), |body| body.replace("KEY", &key));
        let status = script["status"].as_u64().filter(|_| !is_over).unwrap_or(200);
        let headers = script["headers"].as_object().into_iter().flatten();
        let response = headers
            .fold(Response::builder().status(status as u16), |response, (name, value)| {
                response.header(name, value.as_str().unwrap())
            });
        let response = response
            .header("location", "/moved")
            .header("x-echo", key)
            .header("x-should-retry", "true");
        Ok(response
            .header("content-type", "application/json; charset=utf-8")
            .body(body.into())
            .unwrap())
    }
}
