//! A Kubernetes API server. Every answer comes from a read that began after it was asked for.

use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, ensure};
use celln_authz::{Kind, ObjectKey};
use futures_util::future::try_join_all;
use k8s_openapi::api::authorization::v1::{
    ResourceAttributes, SelfSubjectAccessReview, SelfSubjectAccessReviewSpec,
};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ListMeta;
use kube::client::AuthError;
use kube::config::{KubeConfigOptions, Kubeconfig};
use kube::{Api, Client, Config};
use serde::Deserialize;
use serde_json::value::RawValue;

use crate::client::client;
use crate::proxy::proxy_for;
use crate::{List, MAX_READS_AT_ONCE, SharedReads, in_time, is_namespace_name, is_object_name};

const PAGE_SIZE: &str = "500";

const MAX_LISTS_AT_ONCE: usize = 4;
/// The time limit for a list, which may have several pages and may first wait for the list before it.
const LIST_TIME_LIMIT: Duration = Duration::from_secs(30);

/// A client of an API server, which lets concurrent callers share their reads.
pub struct Kubernetes {
    api: Connection,
    gets: Arc<SharedReads<ObjectKey, Option<Vec<u8>>>>,
    lists: Arc<SharedReads<(Kind, Option<String>), List>>,
}

#[derive(Clone)]
pub(crate) struct Connection(pub Client);

impl Kubernetes {
    /// Returns a client that acts as the pod's service account.
    ///
    /// # Errors
    /// The process is not in a pod, or the proxy or TLS configuration is invalid.
    pub fn in_cluster() -> Result<Self> {
        Self::with(
            Config::incluster()
                .context("this is no pod, so `objectsDir` or `kubeconfig` is needed")?,
            false,
        )
    }

    /// Returns a client for a kubeconfig's context, which is the current one by default. With no file, it reads the
    /// kubeconfig that kubectl would use.
    ///
    /// # Errors
    /// The kubeconfig cannot be read or lacks the context, its credentials cannot be obtained, or the proxy or TLS
    /// configuration is invalid.
    pub async fn connect(file: Option<&Path>, context: Option<String>) -> Result<Self> {
        // The parser's message could quote a token.
        let unreadable = |_| {
            anyhow!(
                "{} cannot be read as a kubeconfig",
                file.map_or("kubectl's file".into(), |file| format!("`{}`", file.display()))
            )
        };
        let kubeconfig =
            file.map_or_else(Kubeconfig::read, Kubeconfig::read_from).map_err(unreadable)?;
        let name = context.as_ref().or(kubeconfig.current_context.as_ref());
        let chosen = kubeconfig.contexts.iter().find(|context| Some(&context.name) == name);
        let name = chosen.and_then(|chosen| chosen.context.as_ref()).map(|chosen| &chosen.cluster);
        let cluster = kubeconfig.clusters.iter().find(|cluster| Some(&cluster.name) == name);
        let proxy = cluster.and_then(|cluster| cluster.cluster.as_ref()?.proxy_url.as_ref());
        let names_proxy = proxy.is_some_and(|proxy| !proxy.is_empty());
        let options = KubeConfigOptions { context, ..Default::default() };
        Self::with(Config::from_custom_kubeconfig(kubeconfig, &options).await?, names_proxy)
    }

    /// Builds the client. A kubeconfig's own `proxy-url` wins over the environment.
    fn with(config: Config, names_proxy: bool) -> Result<Self> {
        let proxy = match names_proxy {
            true => config.proxy_url.clone(),
            false => proxy_for(&config.cluster_url, |name| std::env::var(name).ok())?,
        };
        Ok(Self {
            api: Connection(client(&config, proxy).map_err(without_plugin_output)?),
            gets: SharedReads::new(MAX_READS_AT_ONCE),
            lists: SharedReads::new(MAX_LISTS_AT_ONCE),
        })
    }

    pub(crate) async fn get(&self, key: &ObjectKey) -> Result<Option<Vec<u8>>> {
        let api = self.api.clone();
        let own = key.clone();
        let read = move || {
            let api = api.clone();
            let key = own.clone();
            async move { in_time(api.get(&key)).await }
        };
        in_time(self.gets.read(key.clone(), read)).await
    }

    pub(crate) async fn list(&self, kind: Kind, namespace: Option<&str>) -> Result<List> {
        let api = self.api.clone();
        let key = (kind, namespace.map(String::from));
        let namespace = key.1.clone();
        let read = move || {
            let api = api.clone();
            let namespace = namespace.clone();
            async move {
                let (items, _) = api.list(kind, namespace.as_deref()).await?;
                items.into_iter().map(|json| with_kind(json, kind)).collect()
            }
        };
        tokio::time::timeout(LIST_TIME_LIMIT, self.lists.read(key, read))
            .await
            .context("it took too long")?
    }

    pub(crate) fn connection(&self) -> Connection {
        self.api.clone()
    }

    pub(crate) async fn check_access(&self, kinds: &[Kind], namespaces: &[String]) -> Result<()> {
        self.api.check_access(kinds, namespaces).await
    }
}

impl Connection {
    /// Returns the objects and the list's resource version. All the pages come from one snapshot, and the list fails if
    /// the server has discarded that snapshot before the last page.
    pub async fn list(
        &self,
        kind: Kind,
        namespace: Option<&str>,
    ) -> Result<(Vec<Vec<u8>>, String)> {
        #[derive(Deserialize)]
        struct Page<'a> {
            #[serde(borrow)]
            items: Vec<&'a RawValue>,
            metadata: ListMeta,
        }
        ensure!(namespace.is_none_or(is_namespace_name), "no namespace can have that name");
        let mut objects = Vec::new();
        let mut token = String::new();
        loop {
            let query = form_urlencoded::Serializer::new(String::new())
                .extend_pairs([("limit", PAGE_SIZE), ("continue", &token)])
                .finish();
            let request = http::Request::get(format!("{}?{query}", collection(kind, namespace)))
                .body(Vec::new())?;
            let text =
                in_time(async { self.0.request_text(request).await.map_err(without_body) }).await?;
            let page: Page<'_> = serde_json::from_str(&text)
                .map_err(|_| anyhow!("the API server's answer is no list"))?;
            objects.extend(page.items.iter().map(|item| item.get().into()));
            token = page.metadata.continue_.unwrap_or_default();
            if token.is_empty() {
                return Ok((objects, page.metadata.resource_version.unwrap_or_default()));
            }
        }
    }

    async fn get(
        &self,
        ObjectKey { kind, namespace, name }: &ObjectKey,
    ) -> Result<Option<Vec<u8>>> {
        let namespace = kind.is_namespaced().then_some(namespace.as_str());
        // No object has such a name, and it must not become part of a URL.
        if !namespace.is_none_or(is_namespace_name) || !is_object_name(name) {
            return Ok(None);
        }
        let request = http::Request::get(format!("{}/{name}", collection(*kind, namespace)))
            .body(Vec::new())?;
        match self.0.request_text(request).await {
            Ok(json) => Ok(Some(json.into())),
            // A 404 that does not name the object is about its kind, or comes from a proxy.
            Err(kube::Error::Api(status))
                if status.code == 404
                    && status.details.as_ref().is_some_and(|details| details.name == *name) =>
            {
                Ok(None)
            }
            Err(error) => Err(without_body(error)),
        }
    }

    async fn check_access(&self, kinds: &[Kind], namespaces: &[String]) -> Result<()> {
        let everywhere = [String::new()];
        let namespaces = if namespaces.is_empty() { &everywhere } else { namespaces };
        let pairs = Vec::from_iter(
            namespaces
                .iter()
                .flat_map(|namespace| kinds.iter().map(move |kind| (*kind, namespace))),
        );
        // The questions are asked together, because a readiness probe waits only one second by default.
        for pairs in pairs.chunks(MAX_READS_AT_ONCE) {
            try_join_all(
                pairs.iter().map(|(kind, namespace)| self.check_may_read(*kind, namespace)),
            )
            .await?;
        }
        Ok(())
    }

    async fn check_may_read(&self, kind: Kind, namespace: &str) -> Result<()> {
        let verb = if kind == Kind::CellnExecutionPolicy { "list" } else { "get" };
        let attributes = ResourceAttributes {
            verb: Some(verb.into()),
            group: Some(group(kind).into()),
            resource: Some(kind.plural()),
            namespace: Some(namespace.into()),
            name: (kind == Kind::Namespace).then(|| namespace.into()),
            ..Default::default()
        };
        let spec = SelfSubjectAccessReviewSpec {
            resource_attributes: Some(attributes),
            ..Default::default()
        };
        let review = SelfSubjectAccessReview { spec, ..Default::default() };
        let review = Api::all(self.0.clone())
            .create(&Default::default(), &review)
            .await
            .map_err(without_body)?;
        ensure!(
            review.status.is_some_and(|status| status.allowed),
            "it may not {verb} {}",
            kind.plural()
        );
        Ok(())
    }
}

pub(crate) fn without_body(error: kube::Error) -> anyhow::Error {
    match error {
        kube::Error::Api(status) => anyhow!("the API server answered {}", status.code),
        other => without_plugin_output(other.into()),
    }
}

/// Adds `apiVersion` and `kind` to an item of a built-in kind, such as Namespace, whose lists leave them out.
fn with_kind(json: Vec<u8>, kind: Kind) -> Result<Vec<u8>> {
    if !group(kind).is_empty() {
        return Ok(json);
    }
    let mut object: serde_json::Map<_, _> = serde_json::from_slice(&json)?;
    object.insert("apiVersion".into(), kind.api_version().into());
    object.insert("kind".into(), kind.name().into());
    Ok(serde_json::to_vec(&object)?)
}

/// Replaces an authentication error, because its text would quote all that a credential plugin printed.
fn without_plugin_output(error: anyhow::Error) -> anyhow::Error {
    if error.chain().any(|cause| cause.is::<AuthError>()) {
        return anyhow!("the kubeconfig's credentials cannot be obtained");
    }
    error
}

pub(crate) fn collection(kind: Kind, namespace: Option<&str>) -> String {
    let root = if group(kind).is_empty() { "api" } else { "apis" };
    let scope = namespace.map(|namespace| format!("/namespaces/{namespace}")).unwrap_or_default();
    format!("/{root}/{}{scope}/{}", kind.api_version(), kind.plural())
}

fn group(kind: Kind) -> &'static str {
    kind.api_version().split_once('/').map_or("", |(group, _)| group)
}
