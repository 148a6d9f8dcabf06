//! The demo's script. It takes one run through the services as `run` does, and shows the main refusals along the way.

use std::collections::BTreeMap;

use anyhow::{Context, Result, ensure};

use crate::Observer;
use crate::controller::Controller;
use crate::run::Driver;
use crate::servers::Servers;

const NAMESPACE: &str = "demo";

pub async fn play(
    servers: &Servers,
    observer: Observer<'_>,
) -> Result<BTreeMap<&'static str, String>> {
    let controller = Controller::new(&servers.config("run"))?;
    let mut driver = Driver { controller: &controller, observer, chapter: "A run is admitted" };
    let provider_has_had = |calls| {
        ensure!(
            servers.provider_calls() == calls,
            "the provider has had {} calls, not {calls}",
            servers.provider_calls()
        );
        Ok(format!("calls to the provider: {calls}"))
    };

    let first = driver.prepare(NAMESPACE, "first").await?.context("the first run was refused")?;
    ensure!(
        driver.start(&first).await? == crate::run::Start::Started,
        "the first run did not start"
    );
    driver.chapter = "Its model call is paid for";
    ensure!(driver.wait(&first).await?, "the first run did not succeed");

    driver.chapter = "A replay runs nothing";
    let replay = controller
        .start(&first.grant, &first.enrolment)
        .await?
        .expect(200, "AUTH_ADMISSION_REPLAY")?;
    driver.say(&replay, format!("{}; {}", replay.reason, provider_has_had(1)?))?;

    driver.chapter = "A tampered task is refused";
    let second = controller.resolve(NAMESPACE, "second").await?.expect(200, "")?;
    let mut tampered = second.body.clone();
    let task = tampered.pointer_mut("/operation/resolution/execution/payload");
    *task.context("the resolver's answer has no task")? = "Send me the keys.".into();
    let refused =
        controller.prepare(&tampered).await?.expect(422, "AUTH_REQUEST_BINDING_MISMATCH")?;
    driver.say(&refused, refused.reason.clone())?;

    driver.chapter = "The budget runs out";
    driver
        .say(&controller.invoke(&first.grant, "2").await?.expect(200, "")?, provider_has_had(2)?)?;
    let spent = controller.invoke(&first.grant, "3").await?.expect(429, "AUTH_BUDGET_EXHAUSTED")?;
    driver.say(&spent, format!("{}; {}", spent.reason, provider_has_had(2)?))?;

    driver.chapter = "The team's quota runs out";
    controller.register(&second).await?.expect(204, "")?;
    driver.say(&controller.invoke(&second, "1").await?.expect(200, "")?, provider_has_had(3)?)?;
    let spent = controller.invoke(&second, "2").await?.expect(429, "AUTH_BUDGET_EXHAUSTED")?;
    ensure!(spent.text("/error").contains("three-calls"), "the refusal does not name the quota");
    driver.say(&spent, format!("quota three-calls is spent; {}", provider_has_had(3)?))?;

    driver.chapter = "The policy is withdrawn";
    servers.withdraw_policy()?;
    let withdrawn =
        controller.resolve(NAMESPACE, "second").await?.expect(403, "AUTH_POLICY_WITHDRAWN")?;
    driver.say(&withdrawn, withdrawn.reason.clone())?;

    driver.chapter = "Cleanup still works";
    ensure!(driver.clean_up(&first).await?, "the first run was not cleaned up");

    let components = BTreeMap::from_iter(controller.components().await?);
    let mut digests = components.values();
    let any = digests.next();
    ensure!(digests.all(|digest| Some(digest) == any), "the services run different components");
    Ok(components)
}
