//! The last list of policies that was read, and what has been learnt from it.
//!
//! The component reads each version of a policy once, to outline it. After that a run pays only for
//! the policies that matter to its namespace.

use std::collections::HashMap;
use std::sync::Arc;

use celln_authz::Component;
use celln_authz_objects::List;
use quick_cache::sync::Cache;
use tokio::sync::Mutex;
use tokio::task::block_in_place;

const MAX_NAMESPACES: usize = 4096;

#[derive(Default)]
pub struct Policies(Mutex<Option<Arc<Outlined>>>);

pub struct Outlined {
    list: List,
    /// Empty for a malformed policy.
    outlines: Vec<Vec<u8>>,
    /// Positions in the list, by a Namespace's JSON.
    relevant: Cache<Vec<u8>, Arc<[u32]>>,
}

impl Policies {
    /// No verdict may rest on this alone, since it can be of any age.
    pub async fn remembered(&self) -> Option<Arc<Outlined>> {
        self.0.lock().await.clone()
    }

    /// The result always stands for exactly this list.
    pub async fn outline(&self, list: List, component: &Component) -> Arc<Outlined> {
        let mut last = self.0.lock().await;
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
        Arc::clone(last.insert(Arc::new(Outlined { list, outlines, relevant })))
    }
}

impl Outlined {
    /// The policies that matter to a namespace. If anything is malformed it is all of them, so that
    /// resolving finds the fault and reports it.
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
        match positions {
            Some(positions) => {
                positions.iter().map(|position| self.list[*position as usize].clone()).collect()
            }
            None => self.list.to_vec(),
        }
    }
}
