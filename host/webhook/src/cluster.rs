//! Reads the part of the cluster that one edit can affect, and nothing else.
//!
//! A tenant's edit gets only its own namespace's objects and the policies that select it. So no message that is
//! made from them can tell the tenant about another namespace.

use std::collections::{BTreeSet, HashSet};

use anyhow::Result;
use celln_authz::{Kind, Label, Lookup, ObjectKey, Requirement};
use celln_authz_authoring::selections::{can_overlap, selects};
use celln_authz_objects::Reader;

use crate::objects::Summary;
use crate::review::Edit;
use crate::service::Webhook;

/// The objects around an edit, each as JSON. The edited object is not among them.
pub struct Context {
    /// The catalogue, and the policies and Namespaces that the edit can affect.
    pub rules: Vec<Vec<u8>>,
    /// The enduring runs in those namespaces that are not over, with the objects that they refer to.
    pub conversations: Vec<Vec<u8>>,
}

/// The namespaces that an edit is about.
enum AffectedNamespaces {
    /// The namespaces that a policy's old or new selector matches.
    Selectors(Vec<Vec<Requirement>>),
    /// A single namespace, given as its labels before and after the edit.
    Namespace(Vec<Vec<Label>>),
}

impl Webhook {
    pub async fn context_of(&self, edit: &Edit) -> Result<Context> {
        let reader = self.objects.reader().await?;
        let ObjectKey { kind, namespace, name } = &edit.key;
        let versions = Vec::from_iter(
            edit.old.iter().chain(&edit.new).map(|object| object.to_string().into_bytes()),
        );
        let namespaces = async {
            match kind {
                Kind::CellnExecutionPolicy => {
                    Ok(reader.list(Kind::Namespace, None).await?.to_vec())
                }
                Kind::Namespace => Ok(Vec::new()),
                _ => reader.get(Kind::Namespace, "", namespace).await.map(Vec::from_iter),
            }
        };
        let runs = async {
            match kind {
                Kind::CellnExecutionPolicy => reader.list(Kind::AgentRun, None).await,
                Kind::Namespace => reader.list(Kind::AgentRun, Some(name)).await,
                _ => Ok(Vec::new().into()),
            }
        };
        let catalogue = [Kind::CellnRuntimeProfile, Kind::ClusterCellnTool].map(Lookup::All);
        let (policies, mut rules, mut namespaces, runs) = tokio::try_join!(
            self.recent_policies(&reader),
            reader.fetch(&catalogue),
            namespaces,
            runs
        )?;

        let choose = || {
            let labels_of = |namespaces: &[Vec<u8>]| {
                namespaces.iter().map(|json| Summary::of(json).labels()).collect()
            };
            let scope = match kind {
                Kind::CellnExecutionPolicy => {
                    AffectedNamespaces::Selectors(self.selectors_of(&versions))
                }
                Kind::Namespace => AffectedNamespaces::Namespace(labels_of(&versions)),
                _ => AffectedNamespaces::Namespace(labels_of(&namespaces)),
            };
            let others = policies.selections(&self.component)?.filter(|(selection, _)| {
                let is_edited = *kind == Kind::CellnExecutionPolicy && selection.policy == *name;
                !is_edited && scope.may_share_a_namespace_with(&selection.requirements)
            });
            rules.extend(others.map(|(_, json)| json.clone()));
            namespaces.retain(|json| scope.covers(json));
            anyhow::Ok(())
        };
        self.compute(choose).await?;

        let mut affected =
            HashSet::<_>::from_iter(namespaces.iter().map(|json| Summary::of(json).metadata.name));
        affected.extend((*kind == Kind::Namespace).then(|| name.clone()));
        rules.extend(namespaces);
        let mut conversations = conversations(&reader, &runs, &affected).await?;
        // A tenant's malformed object can get no turn anyway. Left in, it would stop the check and reach the log.
        let is_readable =
            |object: &Vec<u8>| self.component.survey(std::slice::from_ref(object)).is_ok();
        self.compute(|| {
            conversations.retain(is_readable);
            Ok(Context { rules, conversations })
        })
        .await
    }

    /// Returns the selector of each version of a policy. A version whose selector cannot be read refuses every run,
    /// so it counts as selecting every namespace.
    fn selectors_of(&self, versions: &[Vec<u8>]) -> Vec<Vec<Requirement>> {
        let selector =
            |policy| self.component.survey(std::slice::from_ref(policy)).ok()?.selections.pop();
        versions
            .iter()
            .map(|policy| selector(policy).map(|own| own.requirements).unwrap_or_default())
            .collect()
    }
}

impl AffectedNamespaces {
    fn may_share_a_namespace_with(&self, other: &[Requirement]) -> bool {
        match self {
            Self::Selectors(selectors) => selectors.iter().any(|own| can_overlap(own, other)),
            Self::Namespace(labels) => labels.iter().any(|labels| selects(other, labels)),
        }
    }

    fn covers(&self, namespace: &[u8]) -> bool {
        let Self::Selectors(selectors) = self else { return true };
        let labels = Summary::of(namespace).labels();
        selectors.iter().any(|own| selects(own, &labels))
    }
}

async fn conversations(
    reader: &Reader<'_>,
    runs: &[Vec<u8>],
    affected: &HashSet<String>,
) -> Result<Vec<Vec<u8>>> {
    let mut objects = Vec::new();
    let mut namespaces = BTreeSet::new();
    for (json, run) in runs.iter().map(|json| (json, Summary::of(json))) {
        if run.is_live_conversation() && affected.contains(&run.metadata.namespace) {
            objects.push(json.clone());
            namespaces.insert(run.metadata.namespace);
        }
    }
    if objects.is_empty() {
        return Ok(objects);
    }
    let only = namespaces.first().filter(|_| namespaces.len() == 1).map(String::as_str);
    let list = |kind| reader.list(kind, only);
    let lists =
        tokio::try_join!(list(Kind::Agent), list(Kind::AgentRuntime), list(Kind::ModelConnection))?;
    for list in <[_; 3]>::from(lists) {
        objects.extend(
            list.iter()
                .filter(|json| namespaces.contains(&Summary::of(json).metadata.namespace))
                .cloned(),
        );
    }
    Ok(objects)
}
