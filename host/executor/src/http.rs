//! The [`Executor`] trait over HTTP. Each method is a POST of JSON to `/v1/executor/` and its name, with a bearer
//! token. Any answer but a 200 is an unknown result.

use std::sync::Arc;

use anyhow::{Context, Result, anyhow, ensure};
use axum::Router;
use axum::body::Bytes;
use axum::http::{HeaderMap, StatusCode, header};
use axum::response::IntoResponse;
use axum::routing::post;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::{Declined, Description, Executor, Name, Report, Work, WrongToken};

const MAX_ANSWER_BYTES: usize = 2 << 20;

#[derive(Deserialize, Serialize)]
struct Nothing {}

#[derive(Deserialize, Serialize)]
struct Hash {
    hash: String,
}

#[derive(Deserialize, Serialize)]
struct Closure {
    /// The member must be present even if it is null, so that an unrelated object is not taken for an answer.
    #[serde(deserialize_with = "Option::deserialize")]
    descriptor: Option<String>,
}

#[derive(Deserialize, Serialize)]
struct Started {
    #[serde(deserialize_with = "Option::deserialize")]
    declined: Option<Declined>,
}

/// An executor at a URL.
pub struct Remote {
    client: reqwest::Client,
    url: String,
    token: Box<dyn Fn() -> String + Send + Sync>,
}

impl Remote {
    /// Returns a client for the executor at `url`, which must have no slash at its end. `client` must not retry or
    /// follow redirects. `token` is called for each request, so a new token takes effect at once.
    pub fn new(
        client: reqwest::Client,
        url: String,
        token: impl Fn() -> String + Send + Sync + 'static,
    ) -> Self {
        Self { client, url, token: Box::new(token) }
    }

    async fn call<T: DeserializeOwned>(&self, method: &str, body: &impl Serialize) -> Result<T> {
        let request = self
            .client
            .post(format!("{}/v1/executor/{method}", self.url))
            .bearer_auth((self.token)());
        let request = request
            .header(header::CONTENT_TYPE, "application/json")
            .body(serde_json::to_vec(body)?);
        let mut response = request.send().await.context("cannot reach the executor")?;
        ensure!(response.status() != StatusCode::UNAUTHORIZED, WrongToken);
        ensure!(
            response.status() == StatusCode::OK,
            "the executor answered {} to `{method}`",
            response.status().as_u16()
        );
        let mut answer = Vec::new();
        while let Some(chunk) = response.chunk().await? {
            ensure!(
                answer.len() + chunk.len() <= MAX_ANSWER_BYTES,
                "the executor's answer is over 2 MiB"
            );
            answer.extend_from_slice(&chunk);
        }
        // The parser's message could quote an output.
        serde_json::from_slice(&answer)
            .map_err(|_| anyhow!("the executor's answer to `{method}` is malformed"))
    }
}

impl Executor for Remote {
    async fn describe(&self) -> Result<Description> {
        self.call("describe", &Nothing {}).await
    }

    async fn closure(&self, hash: &str) -> Result<Option<String>> {
        Ok(self.call::<Closure>("closure", &Hash { hash: hash.into() }).await?.descriptor)
    }

    async fn start(&self, work: Work) -> Result<Option<Declined>> {
        Ok(self.call::<Started>("start", &work).await?.declined)
    }

    async fn report(&self, name: &Name) -> Result<Report> {
        self.call("report", name).await
    }

    async fn stop(&self, name: &Name) -> Result<Report> {
        self.call("stop", name).await
    }
}

/// Returns the routes that serve an executor. `admits` decides which requests get through, and must check each
/// request's bearer token.
pub fn router<E: Executor>(
    executor: Arc<E>,
    admits: impl Fn(&HeaderMap) -> bool + Clone + Send + Sync + 'static,
) -> Router {
    let mut router = Router::new();
    macro_rules! route {
        ($method:literal, |$executor:ident, $body:tt: $type:ty| $answer:expr) => {
            let executor = Arc::clone(&executor);
            let admits = admits.clone();
            let handle = move |headers: HeaderMap, body: Bytes| async move {
                admits(&headers).then_some(()).ok_or(StatusCode::UNAUTHORIZED)?;
                let $executor = executor;
                let $body: $type =
                    serde_json::from_slice(&body).map_err(|_| StatusCode::BAD_REQUEST)?;
                json($answer)
            };
            router = router.route(concat!("/v1/executor/", $method), post(handle));
        };
    }
    route!("describe", |executor, _: Nothing| executor.describe().await);
    route!("closure", |executor, body: Hash| executor
        .closure(&body.hash)
        .await
        .map(|descriptor| Closure { descriptor }));
    route!("start", |executor, work: Work| executor
        .start(work)
        .await
        .map(|declined| Started { declined }));
    route!("report", |executor, name: Name| executor.report(&name).await);
    route!("stop", |executor, name: Name| executor.stop(&name).await);
    router
}

fn json(answer: Result<impl Serialize>) -> Result<impl IntoResponse, StatusCode> {
    let body = answer
        .and_then(|answer| Ok(serde_json::to_string(&answer)?))
        .map_err(|_| StatusCode::SERVICE_UNAVAILABLE)?;
    Ok(([(header::CONTENT_TYPE, "application/json")], body))
}
