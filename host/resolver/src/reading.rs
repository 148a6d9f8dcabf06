//! The resolver's view of the cluster. The component says what to read.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, PoisonError};

use axum::http::StatusCode;
use celln_authz::{
    ClusterReader, FindingCode, Kind, LiveError, Lookup, ObjectKey, Request, Resolution, Secret,
    SecretPin,
};
use celln_authz_objects::{Reader, identify};
use tokio::runtime::Handle;
use tokio::task::block_in_place;

use crate::pin::PinError;
use crate::service::Resolver;
use celln_authz_server::{ErrorReply, Outlined, RefusalDetails, ServiceExt};

/// How many times a run is evaluated while its objects keep changing, before it is refused for that.
const MAX_EVALUATIONS: usize = 4;
const POLICIES: Lookup = Lookup::All(Kind::CellnExecutionPolicy);

impl Resolver {
    /// Resolves a run from two reads of the cluster. Listing the policies is most of the cost, so the first read
    /// takes them from memory. Every verdict still rests on a list that was read after this call began.
    pub async fn resolve_confirmed(&self, request: &Request) -> Result<Resolution, ErrorReply> {
        let mut from_memory = true;
        let mut evaluations = 0;
        loop {
            let remembered = if from_memory { self.policies.remembered().await } else { None };
            let reader = EvaluationReader::new(self, remembered);
            let result = self.component.resolve_live(&reader, request).await;
            evaluations += 1;
            match result {
                Err(LiveError::Refused(_) | LiveError::Mistake { .. })
                    if reader.is_stale.load(Ordering::Relaxed) =>
                {
                    from_memory = false;
                }
                Err(LiveError::Refused(denial))
                    if evaluations < MAX_EVALUATIONS
                        && denial
                            .findings
                            .iter()
                            .any(|finding| finding.code == FindingCode::ChangedBetweenReads) => {}
                verdict => return verdict.map_err(reply),
            }
        }
    }

    /// Resolves a run from a single live read of each object.
    pub async fn resolve_once(&self, request: &Request) -> Result<Resolution, ErrorReply> {
        self.component
            .resolve_live_once(&EvaluationReader::new(self, None), request)
            .await
            .map_err(reply)
    }

    /// Returns an object's UID, or the empty string if there is no such object.
    pub async fn uid(&self, kind: Kind, namespace: &str, name: &str) -> Result<String, ErrorReply> {
        let found = async { self.objects.reader().await?.get(kind, namespace, name).await };
        let found = found.await.map_err(LiveError::Unreadable).map_err(reply)?;
        Ok(found.and_then(|json| identify(&json)).map(|(_, uid)| uid).unwrap_or_default())
    }
}

/// The source of objects for one evaluation.
struct EvaluationReader<'a> {
    resolver: &'a Resolver,
    /// The policies from memory, if any, which take the place of the first list.
    remembered: Mutex<Option<Arc<Outlined>>>,
    /// Whether the policies that were last given to the component came from memory.
    is_stale: AtomicBool,
    /// The run's Namespace as it was last given to the component. It decides which policies are given with it.
    namespace: Mutex<Vec<u8>>,
}

impl<'a> EvaluationReader<'a> {
    fn new(resolver: &'a Resolver, remembered: Option<Arc<Outlined>>) -> Self {
        Self {
            resolver,
            remembered: remembered.into(),
            is_stale: false.into(),
            namespace: Mutex::default(),
        }
    }

    async fn policies(&self, reader: &Reader<'_>) -> anyhow::Result<Arc<Outlined>> {
        let remembered = self.remembered.lock().unwrap_or_else(PoisonError::into_inner).take();
        self.is_stale.store(remembered.is_some(), Ordering::Relaxed);
        if let Some(remembered) = remembered {
            return Ok(remembered);
        }
        self.resolver.policies.read(reader, &self.resolver.component).await
    }
}

impl ClusterReader for EvaluationReader<'_> {
    type Error = anyhow::Error;

    async fn read(&self, lookups: &[Lookup]) -> anyhow::Result<Vec<Vec<u8>>> {
        let reader = self.resolver.objects.reader().await?;
        let (namespaces, others): (Vec<_>, Vec<_>) =
            (lookups.iter().filter(|lookup| **lookup != POLICIES).cloned()).partition(|lookup| {
                matches!(lookup, Lookup::One(ObjectKey { kind: Kind::Namespace, .. }))
            });
        let policies = async {
            if lookups.contains(&POLICIES) {
                self.policies(&reader).await.map(Some)
            } else {
                Ok(None)
            }
        };
        let (live_namespace, mut found, policies) =
            tokio::try_join!(reader.fetch(&namespaces), reader.fetch(&others), policies)?;

        let mut namespace = self.namespace.lock().unwrap_or_else(PoisonError::into_inner);
        if !namespaces.is_empty() {
            *namespace = live_namespace.concat();
        }
        found.extend(live_namespace);
        found.extend(policies.into_iter().flat_map(|policies| {
            policies.relevant_to(&namespace, |outlines| {
                let component = &self.resolver.component;
                self.compute(outlines.len(), || {
                    component.relevant_policies(&namespace, outlines).ok()
                })
            })
        }));
        Ok(found)
    }

    async fn secret(&self, key: &ObjectKey, pin: &SecretPin) -> anyhow::Result<Option<Secret>> {
        let found = match &self.resolver.pinner {
            Some(pinner) => pinner.secret_uid(key, pin).await?.map(|uid| (uid, false)),
            None => {
                let secret =
                    self.resolver.objects.reader().await?.secret(&key.namespace, &key.name).await?;
                secret.map(|secret| (secret.uid().into(), secret.is_deleting()))
            }
        };
        let ObjectKey { namespace, name, .. } = key.clone();
        Ok(found.map(|(uid, deleting)| Secret { namespace, name, uid, deleting }))
    }

    fn compute<T>(&self, objects: usize, call: impl FnOnce() -> T) -> T {
        if objects <= 100 {
            return call();
        }
        block_in_place(|| {
            // Running more calls at once than there are processors would only need more instances and more memory.
            let _processor = Handle::current().block_on(self.resolver.processors.acquire());
            call()
        })
    }

    fn name_of(&self, json: &[u8]) -> Option<String> {
        identify(json).map(|(key, _)| key.to_string())
    }
}

fn reply(error: LiveError<anyhow::Error>) -> ErrorReply {
    match &error {
        LiveError::Refused(denial) => ErrorReply {
            details: Some(Box::new(RefusalDetails::from(denial))),
            ..ErrorReply::new(StatusCode::FORBIDDEN, denial.reason.name(), denial.message())
        },
        LiveError::Unreadable(cause) => {
            let of_gateway = cause.downcast_ref::<PinError>().map(ToString::to_string);
            Resolver::unavailable(
                of_gateway.as_deref().unwrap_or("the objects cannot be read"),
                cause,
            )
        }
        LiveError::Mistake { object, .. } => {
            let message = format!("{} is malformed", object.as_deref().unwrap_or("an object"));
            Resolver::unavailable(&message, &error)
        }
        LiveError::Fault(fault) => Resolver::unavailable("the component gave no verdict", fault),
    }
}
