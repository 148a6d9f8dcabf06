//! The last list of policies that was read, and what has been learnt from it.
//!
//! The component reads each version of a policy once, to outline it. After that a run pays only for
//! the policies that matter to its namespace.

use std::collections::HashMap;
use std::sync::{Arc, OnceLock};

use anyhow::Result;
use celln_authz::{Component, Escaped, FindingCode, Kind, Selection};
use celln_authz_objects::{List, Reader, identify};
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::registry::Registry;
use quick_cache::sync::Cache;
use tokio::sync::Mutex;
use tokio::task::block_in_place;

const MAX_NAMESPACES: usize = 4096;

/// A cache of the last list of policies that was read.
pub struct Policies {
    last: Mutex<Option<Arc<Outlined>>>,
    unreadable: Gauge,
}

/// One list of policies, with the outline of each and what has been worked out from the outlines.
pub struct Outlined {
    list: List,
    /// The outline of each policy, which is the policy with only its selector. A malformed policy's is empty.
    outlines: Vec<Vec<u8>>,
    /// The positions of the policies that matter to a namespace, keyed by the Namespace's JSON.
    relevant: Cache<Vec<u8>, Arc<[u32]>>,
    selectors: OnceLock<Selectors>,
}

#[derive(Default)]
struct Selectors {
    /// Each valid selection, with its policy's position in the list.
    valid: Vec<(Selection, usize)>,
    /// The names of the policies that are malformed or have an invalid selector.
    unreadable: Vec<String>,
}

impl Policies {
    /// Returns an empty cache, and registers its metric of unreadable policies.
    pub fn new(registry: &mut Registry) -> Self {
        let unreadable = Gauge::default();
        let help = "Policies that are malformed or have an invalid selector. One is enough to refuse every run";
        registry.register("unreadable_policies", help, unreadable.clone());
        Self { last: Mutex::default(), unreadable }
    }

    /// Updates the metric of unreadable policies, and logs their names when their number changes.
    ///
    /// # Errors
    /// The component cannot survey the policies.
    pub fn measure(&self, outlined: &Outlined, component: &Component) -> Result<()> {
        let names = &block_in_place(|| outlined.selectors(component))?.unreadable;
        let count = i64::try_from(names.len())?;
        if self.unreadable.set(count) != count && count > 0 {
            tracing::error!(event = "unreadable-policies", policies = %Escaped(&names.join(",")));
        }
        Ok(())
    }

    /// Returns the last list that was read. It can be of any age, so no verdict may rest on it alone.
    pub async fn remembered(&self) -> Option<Arc<Outlined>> {
        self.last.lock().await.clone()
    }

    /// Lists the policies as they are now.
    ///
    /// # Errors
    /// The policies cannot be listed.
    pub async fn read(&self, reader: &Reader<'_>, component: &Component) -> Result<Arc<Outlined>> {
        let list = reader.list(Kind::CellnExecutionPolicy, None).await?;
        Ok(self.outline(list, component).await)
    }

    /// Returns what is known about exactly this list.
    pub async fn outline(&self, list: List, component: &Component) -> Arc<Outlined> {
        let mut last = self.last.lock().await;
        if let Some(same) =
            last.as_ref().filter(|last| Arc::ptr_eq(&last.list, &list) || last.list == list)
        {
            return Arc::clone(same);
        }
        let outlines = block_in_place(|| {
            let known: HashMap<_, _> =
                last.iter().flat_map(|last| last.list.iter().zip(&last.outlines)).collect();
            let outline = |policy: &Vec<u8>| match known.get(policy) {
                Some(outline) => outline.to_vec(),
                None => component.outline_policy(policy).unwrap_or_default(),
            };
            list.iter().map(outline).collect()
        });
        let relevant = Cache::new(MAX_NAMESPACES);
        Arc::clone(last.insert(Arc::new(Outlined {
            list,
            outlines,
            relevant,
            selectors: OnceLock::new(),
        })))
    }
}

impl Outlined {
    /// Returns the selection and the JSON of each policy that is live and can be read.
    ///
    /// # Errors
    /// The component cannot survey the policies.
    pub fn selections(
        &self,
        component: &Component,
    ) -> Result<impl Iterator<Item = (&Selection, &Vec<u8>)>> {
        #[expect(
            clippy::indexing_slicing,
            reason = "`selectors` took each position from this list, which never changes."
        )]
        let policy_at = |position: usize| &self.list[position];
        let valid = &self.selectors(component)?.valid;
        Ok(valid.iter().map(move |(selection, position)| (selection, policy_at(*position))))
    }

    fn selectors(&self, component: &Component) -> Result<&Selectors> {
        if let Some(known) = self.selectors.get() {
            return Ok(known);
        }
        let name_of = |json| identify(json).map(|(key, _)| key.name).unwrap_or_default();
        let mut selectors = Selectors::default();
        let mut positions = HashMap::new();
        let mut readable = Vec::new();
        for (position, (policy, outline)) in self.list.iter().zip(&self.outlines).enumerate() {
            if outline.is_empty() {
                selectors.unreadable.push(name_of(policy));
            } else {
                positions.insert(name_of(outline), position);
                readable.push(outline.clone());
            }
        }
        let survey = component.survey(&readable)?;
        let invalid =
            survey.faults.into_iter().filter(|fault| fault.code == FindingCode::SelectorInvalid);
        selectors.unreadable.extend(invalid.map(|fault| fault.at.object.name));
        selectors.unreadable.dedup();
        let with_position = |selection: Selection| {
            positions.get(&selection.policy).map(|position| (selection, *position))
        };
        selectors.valid = survey.selections.into_iter().filter_map(with_position).collect();
        Ok(self.selectors.get_or_init(|| selectors))
    }

    /// Returns the policies that matter to a namespace. If anything is malformed, returns all the policies, so that
    /// resolving finds what is wrong and reports it.
    pub fn relevant_to(
        &self,
        namespace: &[u8],
        find: impl FnOnce(&[Vec<u8>]) -> Option<Vec<u32>>,
    ) -> Vec<Vec<u8>> {
        let positions = self.relevant.get(namespace).or_else(|| {
            let positions = Arc::<[u32]>::from(find(&self.outlines)?);
            self.relevant.insert(namespace.into(), Arc::clone(&positions));
            Some(positions)
        });
        let relevant = positions.and_then(|positions| {
            positions.iter().map(|position| self.list.get(*position as usize).cloned()).collect()
        });
        relevant.unwrap_or_else(|| self.list.to_vec())
    }
}
