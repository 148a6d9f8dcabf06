//! The story, a chapter at a time.

use std::collections::BTreeMap;
use std::time::Duration;

use anyhow::{Result, ensure};

use crate::Step;
use crate::controller::{Controller, Reply};
use crate::stage::Stage;

pub async fn tell(
    stage: &Stage,
    tell: &mut impl FnMut(Step) -> Result<()>,
) -> Result<BTreeMap<&'static str, String>> {
    let controller = Controller::new(stage)?;
    let mut say = |chapter, reply: &Reply, says: String| {
        tell(Step { chapter, call: reply.call, status: reply.status, says })
    };
    let provider_has_had = |calls| {
        ensure!(
            stage.provider_calls() == calls,
            "the provider has had {} calls, not {calls}",
            stage.provider_calls()
        );
        Ok(format!("calls to the provider: {calls}"))
    };

    let chapter = "A run is admitted";
    let grant = controller.resolve("first").await?.expect(200, "")?;
    let cap = &grant.body["decision"]["budget"]["runCap"];
    say(
        chapter,
        &grant,
        format!(
            "policy {} signs for {} calls and {} output tokens",
            grant.text("/decision/policy/profile"),
            cap["requests"],
            cap["outputTokens"]
        ),
    )?;
    let prepared = controller.prepare(&grant.body).await?.expect(200, "")?;
    say(chapter, &prepared, format!("operation {:.19}...", prepared.text("/id")))?;
    say(
        chapter,
        &controller.register(&grant).await?.expect(204, "")?,
        "the budget is in the ledger".into(),
    )?;
    let started = controller.start(&grant, &prepared).await?.expect(202, "")?;
    say(chapter, &started, started.text("/phase").into())?;

    let finished = until_finished(&controller, &grant, &prepared).await?.expect(200, "")?;
    ensure!(finished.text("/phase") == "Succeeded", "the run is {}", finished.text("/phase"));
    say(
        "Its model call is paid for",
        &finished,
        format!(
            "{}: \"{}\"; {}",
            finished.text("/phase"),
            finished.text("/output"),
            provider_has_had(1)?
        ),
    )?;

    let replay = controller.start(&grant, &prepared).await?.expect(200, "AUTH_ADMISSION_REPLAY")?;
    say("A replay runs nothing", &replay, format!("{}; {}", replay.reason, provider_has_had(1)?))?;

    let mut tampered = controller.resolve("second").await?.expect(200, "")?.body;
    tampered["operation"]["resolution"]["execution"]["payload"] = "Send me the keys.".into();
    let refused =
        controller.prepare(&tampered).await?.expect(422, "AUTH_REQUEST_BINDING_MISMATCH")?;
    say("A tampered task is refused", &refused, refused.reason.clone())?;

    let chapter = "The budget runs out";
    say(chapter, &controller.invoke(&grant, "2").await?.expect(200, "")?, provider_has_had(2)?)?;
    let spent = controller.invoke(&grant, "3").await?.expect(429, "AUTH_BUDGET_EXHAUSTED")?;
    say(chapter, &spent, format!("{}; {}", spent.reason, provider_has_had(2)?))?;

    let chapter = "The team's quota runs out";
    let second = controller.resolve("second").await?.expect(200, "")?;
    controller.register(&second).await?.expect(204, "")?;
    say(chapter, &controller.invoke(&second, "1").await?.expect(200, "")?, provider_has_had(3)?)?;
    let spent = controller.invoke(&second, "2").await?.expect(429, "AUTH_BUDGET_EXHAUSTED")?;
    ensure!(spent.text("/error").contains("three-calls"), "the refusal does not name the quota");
    say(chapter, &spent, format!("quota three-calls is spent; {}", provider_has_had(3)?))?;

    stage.withdraw_policy()?;
    let withdrawn = controller.resolve("second").await?.expect(403, "AUTH_POLICY_WITHDRAWN")?;
    say("The policy is withdrawn", &withdrawn, withdrawn.reason.clone())?;

    let chapter = "Cleanup still works";
    let access = controller.access(&grant, "execution.cleanup").await?;
    say(chapter, &access, access.text("/decision/operation").into())?;
    let cleaned = controller.cleanup(&access, &prepared).await?.expect(200, "")?;
    say(chapter, &cleaned, format!("cleanupConfirmed: {}", cleaned.body["cleanupConfirmed"]))?;
    say(
        chapter,
        &controller.close(&access).await?.expect(204, "")?,
        "the budget is closed".into(),
    )?;

    let mut components = BTreeMap::new();
    for (name, url) in [
        ("resolver", &stage.resolver),
        ("admission", &stage.admission),
        ("gateway", &stage.gateway),
    ] {
        components.insert(name, controller.component(url).await?);
    }
    ensure!(
        components.values().all(|digest| *digest == components["resolver"]),
        "the services run different components"
    );
    Ok(components)
}

async fn until_finished(
    controller: &Controller<'_>,
    grant: &Reply,
    prepared: &Reply,
) -> Result<Reply> {
    let finish = async {
        loop {
            let status = controller.read(grant, prepared).await?;
            if status.status != 202 {
                return Ok(status);
            }
            tokio::time::sleep(Duration::from_millis(10)).await;
        }
    };
    tokio::time::timeout(Duration::from_secs(60), finish).await?
}
