//! Runs the webhook as `deploy/` registers it, but on loopback.

use std::process::Output;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use celln_authz_testing::{repository, text};
use reqwest::Method;
use serde_json::{Value, json};

use crate::tls::IDENTITY;
use crate::{ApiServer, Deployment, Service, eventually};

impl Deployment {
    /// Applies `deploy/`, starts the webhook under its ServiceAccount, and waits until the API server calls it.
    pub async fn serve_webhook(&self, api: &ApiServer) -> Service {
        let applied = api
            .kubectl("admin-token")
            .args(["apply", "--kustomize"])
            .arg(repository("deploy"))
            .output()
            .unwrap();
        assert!(applied.status.success(), "{applied:?}");
        let account = "/api/v1/namespaces/celln-authz/serviceaccounts/webhook/token";
        let token = api.call(Method::POST, account, &json!({"spec": {}})).await;
        let kubeconfig = api.kubeconfig(text(&token["status"]["token"]));
        let config = json!({"listen": "127.0.0.1:0", "tlsCertificateFile": "cert.pem", "tlsKeyFile": "key.pem", "kubeconfig": kubeconfig});
        self.write("webhook.json", config.to_string());
        let webhook = Service::start(self.command_with("serve webhook", "webhook.json"));
        eventually("it is ready", async || webhook.get("/readyz").await.status == 204).await;

        let path =
            "/apis/admissionregistration.k8s.io/v1/validatingwebhookconfigurations/celln-authz";
        let mut registration = api.call(Method::GET, path, &Value::Null).await;
        let client = &mut registration["webhooks"][0]["clientConfig"];
        let url = format!("{}{}", webhook.url, text(&client["service"]["path"]));
        *client = json!({"url": url, "caBundle": STANDARD.encode(IDENTITY.cert.pem())});
        api.call(Method::PUT, path, &registration).await;
        let broken = celln_authz_testing::World::object(
            "CellnExecutionPolicy",
            "probe",
            json!({"tools": 7}),
        );
        eventually("it is called", async || {
            !self.apply(api, &broken, &["--dry-run=server"]).status.success()
        })
        .await;
        webhook
    }

    /// Runs `kubectl apply` on an object, without what only the API server may set.
    pub fn apply(&self, api: &ApiServer, object: &Value, options: &[&str]) -> Output {
        let mut object = object.clone();
        object["metadata"]
            .as_object_mut()
            .unwrap()
            .retain(|key, _| key != "uid" && key != "generation");
        self.write("applied.json", object.to_string());
        api.kubectl("admin-token")
            .args(["apply", "--filename"])
            .arg(self.path("applied.json"))
            .args(options)
            .output()
            .unwrap()
    }
}
