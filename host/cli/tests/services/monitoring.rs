//! Checks that the alerts and the dashboard name only metrics that the services really have.

use std::collections::BTreeSet;
use std::fs;

use celln_authz_rig::{Deployment, Provider, Store};
use celln_authz_testing::repository;

use crate::*;

fn names(text: &str) -> BTreeSet<String> {
    let words =
        text.split(|character: char| !character.is_ascii_alphanumeric() && character != '_');
    words.filter(|word| word.starts_with("celln_authz_")).map(Into::into).collect()
}

#[tokio::test(flavor = "multi_thread")]
async fn every_metric_that_is_named_exists() {
    let provider = Provider::start(true);
    let mut deployment =
        Deployment::new(env!("CARGO_BIN_EXE_celln-authz"), Store::Sqlite, &provider.origin).await;
    let quota = json!({"per": "namespace", "period": "month", "limits": {"requests": 9}});
    deployment.set_quotas(&[("monthly", quota)], json!({"input": "1", "output": "2"}));
    let resolver = deployment.serve("resolver");
    let gateway = deployment.start();
    let grant = deployment.grant("run");
    gateway.register(&grant).await.is("204");
    let chat =
        json!({"model": "m", "messages": [{"role": "user", "content": "?"}], "max_tokens": 10});
    gateway.invoke(&grant, "1", chat).await.is("200");

    let scraped = resolver.get("/metrics").await.text + &gateway.get("/metrics").await.text;
    let series =
        names(&Vec::from_iter(scraped.lines().filter(|line| !line.starts_with('#'))).join("\n"));
    for file in ["alerts.yaml", "dashboard.json"] {
        let named =
            names(&fs::read_to_string(repository(&format!("deploy/monitoring/{file}"))).unwrap());
        assert!(named.len() > 5);
        assert_eq!(Vec::from_iter(named.difference(&series)), [] as [&String; 0], "{file}");
    }
}
