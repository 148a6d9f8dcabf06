//! A Kubernetes API server. Every read goes to it: nothing is cached or watched.

use std::path::Path;

use anyhow::{Context, Result, anyhow, ensure};
use celln_authz::{Kind, ObjectKey};
use k8s_openapi::api::authorization::v1::{
    ResourceAttributes, SelfSubjectAccessReview, SelfSubjectAccessReviewSpec,
};
use kube::config::Kubeconfig;
use kube::{Api, Client, Config};

pub struct Kubernetes(Client);

impl Kubernetes {
    /// With no file, as the pod's service account.
    pub async fn connect(kubeconfig: Option<&Path>) -> Result<Self> {
        let config = match kubeconfig {
            Some(file) => {
                // The parser's message could quote a token.
                let file = Kubeconfig::read_from(file)
                    .map_err(|_| anyhow!("`{}` cannot be read as a kubeconfig", file.display()))?;
                Config::from_custom_kubeconfig(file, &Default::default()).await?
            }
            None => Config::incluster()
                .context("this is no pod, so `objectsDir` or `kubeconfig` is needed")?,
        };
        Ok(Self(config.try_into()?))
    }

    pub(crate) async fn get(&self, key: &ObjectKey) -> Result<Option<Vec<u8>>> {
        let ObjectKey { kind, namespace, name } = key;
        let root = if group(*kind).is_empty() { "api" } else { "apis" };
        let scope =
            if kind.is_namespaced() { format!("/namespaces/{namespace}") } else { String::new() };
        let request = http::Request::get(format!(
            "/{root}/{}{scope}/{}/{name}",
            kind.api_version(),
            plural(*kind)
        ))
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
            Err(kube::Error::Api(status)) => {
                Err(anyhow!("the API server answered {}", status.code))
            }
            Err(error) => Err(error.into()),
        }
    }

    pub(crate) async fn check_access(&self, kinds: &[Kind], namespaces: &[String]) -> Result<()> {
        let everywhere = [String::new()];
        for namespace in if namespaces.is_empty() { &everywhere } else { namespaces } {
            for kind in kinds {
                let attributes = ResourceAttributes {
                    verb: Some("get".into()),
                    group: Some(group(*kind).into()),
                    resource: Some(plural(*kind)),
                    namespace: Some(namespace.clone()),
                    name: (*kind == Kind::Namespace).then(|| namespace.clone()),
                    ..Default::default()
                };
                let spec = SelfSubjectAccessReviewSpec {
                    resource_attributes: Some(attributes),
                    ..Default::default()
                };
                let review = Api::all(self.0.clone())
                    .create(
                        &Default::default(),
                        &SelfSubjectAccessReview { spec, ..Default::default() },
                    )
                    .await?;
                ensure!(
                    review.status.is_some_and(|status| status.allowed),
                    "it may not get {}",
                    plural(*kind)
                );
            }
        }
        Ok(())
    }
}

fn group(kind: Kind) -> &'static str {
    kind.api_version().split_once('/').map_or("", |(group, _)| group)
}

fn plural(kind: Kind) -> String {
    format!("{}s", kind.name().to_lowercase().replace("policy", "policie"))
}
