//! A copy of one kind's objects that a watch keeps up to date.
//!
//! The copy can lag the API server by a moment, so nothing may be signed or denied on the copy alone.

use std::collections::BTreeMap;
use std::pin::pin;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use anyhow::{Result, anyhow, bail};
use celln_authz::Kind;
use futures_util::{AsyncBufReadExt, TryStreamExt};
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use crate::List;
use crate::kubernetes::{Connection, collection, without_body};

/// The time after which the API server ends each watch. A watch that lasts much longer has lost its connection.
const WATCH_TIME: Duration = Duration::from_secs(30);
const RETRY_AFTER: Duration = Duration::from_secs(10);

/// The objects of one kind, as a watch last saw them. It holds no list while the watch is down.
#[derive(Clone, Default)]
pub struct WatchedList(Arc<Mutex<Option<List>>>);

#[derive(Deserialize)]
struct Event<'a> {
    #[serde(rename = "type")]
    kind: String,
    #[serde(borrow)]
    object: &'a RawValue,
}

/// An object without its status and `managedFields`, which are often larger than the rest.
#[derive(Deserialize, Serialize)]
#[serde(rename_all = "camelCase")]
struct Object<'a> {
    api_version: String,
    kind: String,
    metadata: BTreeMap<String, &'a RawValue>,
    #[serde(borrow)]
    spec: Option<&'a RawValue>,
}

impl WatchedList {
    pub(crate) fn start(api: Connection, kind: Kind) -> Self {
        let watched = Self::default();
        let own = watched.clone();
        tokio::spawn(async move {
            loop {
                // The error can be dropped: while the watch is down, callers read the API server themselves and so see
                // any lasting error.
                own.follow(&api, kind).await.ok();
                own.set(None);
                tokio::time::sleep(RETRY_AFTER).await;
            }
        });
        watched
    }

    /// Returns the objects, unless the watch is down.
    pub fn get(&self) -> Option<List> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner).clone()
    }

    fn set(&self, objects: Option<&BTreeMap<String, Vec<u8>>>) {
        let list = objects.map(|objects| objects.values().cloned().collect());
        *self.0.lock().unwrap_or_else(PoisonError::into_inner) = list;
    }

    /// Lists the objects and then applies each change to them. This function returns only with an error.
    async fn follow(&self, api: &Connection, kind: Kind) -> Result<()> {
        let (items, mut version) = api.list(kind, None).await?;
        let mut objects = BTreeMap::new();
        for json in items {
            let object = Object::parse(&json)?;
            objects.insert(object.text("name")?, serde_json::to_vec(&object)?);
        }
        loop {
            let query = form_urlencoded::Serializer::new(String::new())
                .extend_pairs([
                    ("watch", "true"),
                    ("allowWatchBookmarks", "true"),
                    ("resourceVersion", &version),
                ])
                .append_pair("timeoutSeconds", &WATCH_TIME.as_secs().to_string())
                .finish();
            let request = http::Request::get(format!("{}?{query}", collection(kind, None)))
                .body(Vec::new())?;
            let watch = async {
                let mut lines =
                    pin!(api.0.request_stream(request).await.map_err(without_body)?.lines());
                self.set(Some(&objects));
                while let Some(line) = lines.try_next().await? {
                    let event: Event<'_> = serde_json::from_str(&line)?;
                    let object = Object::parse(event.object.get().as_bytes())?;
                    version = object.text("resourceVersion")?;
                    match &*event.kind {
                        "ADDED" | "MODIFIED" => {
                            objects.insert(object.text("name")?, serde_json::to_vec(&object)?)
                        }
                        "DELETED" => objects.remove(&object.text("name")?),
                        "BOOKMARK" => continue,
                        _ => bail!("the watch failed"),
                    };
                    self.set(Some(&objects));
                }
                Ok(())
            };
            tokio::time::timeout(WATCH_TIME.saturating_add(RETRY_AFTER), watch).await??;
        }
    }
}

impl<'a> Object<'a> {
    fn parse(json: &'a [u8]) -> Result<Self> {
        let mut object: Self = serde_json::from_slice(json)?;
        object.metadata.remove("managedFields");
        Ok(object)
    }

    fn text(&self, member: &str) -> Result<String> {
        Ok(serde_json::from_str(
            self.metadata.get(member).ok_or_else(|| anyhow!("no `{member}`"))?.get(),
        )?)
    }
}
