//! Judges an AgentRun as the resolver would. Only a policy's own rule denies it.
//!
//! Anything else that would refuse the run is a warning. GitOps applies objects in any order, and the controller
//! copies defaults from the Agent into a run, so what is missing now may be there when the run is resolved.

use std::collections::BTreeSet;
use std::sync::{Arc, OnceLock};

use anyhow::Result;
use celln_authz::{
    ClusterReader, Finding, FindingCode, Kind, LiveError, Lookup, ObjectKey, Request, Secret,
    SecretPin,
};
use celln_authz_authoring::ExplainedFinding;
use celln_authz_objects::Reader;
use celln_authz_server::{Outlined, now};
use serde_json::Value;

use crate::checks::malformed;
use crate::review::{Note, Verdict};
use crate::service::Webhook;

impl Webhook {
    pub async fn judge_run(
        &self,
        key: &ObjectKey,
        run: &Value,
        verdict: &mut Verdict,
    ) -> Result<()> {
        let spec = &run["spec"];
        let backend = spec["backend"].as_str().unwrap_or_default();
        if backend != "celln" && (!backend.is_empty() || spec["cellnSelection"].is_null()) {
            return Ok(());
        }
        let reader = self.objects.reader().await?;
        let mut recent = self.resolve(key, run, self.recent_policies(&reader).await?).await?;
        // One `kubectl apply` may widen a policy and then create the run, faster than the watch can follow.
        if !recent.errors.is_empty() {
            recent =
                self.resolve(key, run, self.policies.read(&reader, &self.component).await?).await?;
        }
        *verdict = recent;
        Ok(())
    }

    async fn resolve(
        &self,
        key: &ObjectKey,
        run: &Value,
        policies: Arc<Outlined>,
    ) -> Result<Verdict> {
        let reader = self.objects.reader().await?;
        let namespace = reader.get(Kind::Namespace, "", &key.namespace).await?;
        let run_reader =
            RunReader { webhook: self, reader, policies, namespace, agent: OnceLock::new() };
        let mut verdict = Verdict::default();
        let request = Request {
            replacements: vec![run.to_string().into()],
            ..Request::start(&key.namespace, &key.name, "webhook", now())
        };
        let (findings, warnings, consulted) =
            match self.component.resolve_live_once(&run_reader, &request).await {
                Ok(accepted) => (
                    Vec::new(),
                    accepted.warnings,
                    accepted.read_set.into_iter().map(|read| read.object).collect(),
                ),
                Err(LiveError::Refused(denial)) => {
                    (denial.findings, denial.warnings, BTreeSet::from_iter(denial.consulted))
                }
                Err(LiveError::Mistake { mistake, .. }) if mistake.argument == "replacements" => {
                    verdict.warnings.push(malformed(mistake, key));
                    return Ok(verdict);
                }
                Err(other) => anyhow::bail!("{other:#}"),
            };

        // A policy that does not select this namespace is about another one, and its name may say which.
        let is_foreign = |finding: &Finding| {
            finding.at.object.kind == Kind::CellnExecutionPolicy
                && !consulted.contains(&finding.at.object)
        };
        if findings.iter().any(is_foreign) {
            let text = "a policy in the cluster has an invalid selector, \
                        so every run is refused until an operator mends it";
            verdict.warnings.push(Note::new(FindingCode::SelectorInvalid.name(), text));
        }
        for finding in findings.iter().chain(&warnings).filter(|finding| !is_foreign(finding)) {
            let is_denied = is_forbidden(finding, &run["spec"], run_reader.agent.get());
            let list = if is_denied { &mut verdict.errors } else { &mut verdict.warnings };
            list.push(Note::of(&ExplainedFinding::from(finding), key));
        }
        Ok(verdict)
    }
}

/// Returns whether a policy forbids what the run asks for, whatever is applied or filled in later.
fn is_forbidden(finding: &Finding, spec: &Value, agent: Option<&Value>) -> bool {
    use FindingCode::*;
    // An Agent that is not there yet may turn out to have any default.
    let may_inherit = |word: &str| {
        let is_about = |name: &String| name.to_lowercase().contains(word);
        agent.is_none_or(|agent| {
            agent
                .pointer("/spec/execution")
                .and_then(Value::as_object)
                .is_some_and(|defaults| defaults.keys().any(is_about))
        })
    };
    let is_unset = |path| spec.pointer(path).and_then(Value::as_str).is_none_or(str::is_empty);
    finding.at.object.kind == Kind::CellnExecutionPolicy
        && match finding.code {
            ToolNotInPolicy | ToolEffectsForbidden | ToolBrokerMismatch | NoCommonHost
            | RouteNotInPolicy | OriginDenied | OriginNotAllowed | AboveCeiling
            | TurnCapAboveRunCap => true,
            ProfileNotInPolicy => {
                !(is_unset("/cellnSelection/runtimeRef") && may_inherit("selection"))
            }
            LifecycleNotInPolicy => {
                let may_get_model = is_unset("/model/connectionRef")
                    && is_unset("/model/model")
                    && may_inherit("model");
                let may_get_lifecycle = is_unset("/executionLifecycle") && may_inherit("lifecycle");
                spec["executionLifecycle"] == "enduring" || !(may_get_model || may_get_lifecycle)
            }
            _ => false,
        }
}

/// The source of objects for resolving one run.
struct RunReader<'a> {
    webhook: &'a Webhook,
    reader: Reader<'a>,
    policies: Arc<Outlined>,
    namespace: Option<Vec<u8>>,
    /// The run's Agent, once it has been read.
    agent: OnceLock<Value>,
}

impl ClusterReader for RunReader<'_> {
    type Error = anyhow::Error;

    async fn read(&self, lookups: &[Lookup]) -> Result<Vec<Vec<u8>>> {
        let mut found = Vec::new();
        let mut others = Vec::new();
        for lookup in lookups {
            match (lookup, &self.namespace) {
                (Lookup::One(ObjectKey { kind: Kind::Namespace, .. }), namespace) => {
                    found.extend(namespace.clone())
                }
                (Lookup::All(Kind::CellnExecutionPolicy), Some(namespace)) => {
                    let component = &self.webhook.component;
                    let find = |outlines: &[Vec<u8>]| {
                        component.relevant_policies(namespace, outlines).ok()
                    };
                    found.extend(
                        self.webhook.compute(|| self.policies.relevant_to(namespace, find)).await,
                    );
                }
                (Lookup::All(Kind::CellnExecutionPolicy), None) => {}
                _ => others.push(lookup.clone()),
            }
        }
        for json in self.reader.fetch(&others).await? {
            if let Ok(object) = serde_json::from_slice::<Value>(&json)
                && object.get("kind").is_some_and(|kind| kind == Kind::Agent.name())
            {
                self.agent.get_or_init(|| object);
            }
            found.push(json);
        }
        Ok(found)
    }

    /// The webhook may read no Secret, and no policy has a rule about one, so each is assumed to exist.
    async fn secret(&self, key: &ObjectKey, _: &SecretPin) -> Result<Option<Secret>> {
        let ObjectKey { namespace, name, .. } = key.clone();
        Ok(Some(Secret { namespace, name, uid: "assumed".into(), deleting: false }))
    }

    fn name_of(&self, json: &[u8]) -> Option<String> {
        celln_authz_objects::identify(json).map(|(key, _)| key.to_string())
    }
}
