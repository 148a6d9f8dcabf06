//! Quotas and prices. The caller keeps the accounts, and writes them back in one transaction.

use std::collections::HashMap;

use crate::{
    Accounts, CallSize, Component, Error, Hold, Label, Price, Quantities, Quota, QuotaBook,
    QuotaState, Usage,
};

/// The most namespaces that the component takes in one call.
const MAX_NAMESPACES: usize = 4096;
/// Roughly the work for one quota or one pool, counted as bytes.
const QUOTA_BYTES: usize = 256;

/// The quotas and prices of some ModelQuota and ModelPrices documents.
#[derive(Clone, Debug)]
pub struct Quotas {
    /// If it has faults, these quotas must not be enforced, and [`Self::select`] fails.
    pub book: QuotaBook,
    component: Component,
    documents: Vec<Vec<u8>>,
    /// Positions in the book, by origin and then by model.
    prices: HashMap<String, HashMap<String, usize>>,
}

impl Quotas {
    /// For each set of a namespace's labels, the quotas that apply.
    pub fn select(&self, namespaces: &[Vec<Label>]) -> Result<Vec<Vec<Quota>>, Error> {
        let (bytes, mut selected) =
            (self.documents.iter().map(Vec::len).sum::<usize>(), Vec::new());
        for some in namespaces.chunks(MAX_NAMESPACES) {
            let labels = some
                .iter()
                .flatten()
                .map(|label| label.key.len() + label.value.len())
                .sum::<usize>();
            let positions = self
                .component
                .call(bytes.saturating_mul(1 + some.len()) + labels, |rules, store| {
                    rules.call_select_quotas(store, &self.documents, some)
                })?;
            let quotas = |positions: Vec<u32>| {
                let entries = positions
                    .into_iter()
                    .filter_map(|position| self.book.quotas.get(position as usize));
                entries.map(|entry| entry.quota.clone()).collect()
            };
            selected.extend(positions.into_iter().map(quotas));
        }
        Ok(selected)
    }

    /// The price of a model at an origin, as a decision's route names them.
    pub fn price(&self, origin: &str, model: &str) -> Option<&Price> {
        self.book.prices.get(*self.prices.get(origin)?.get(model)?)
    }
}

impl Component {
    /// Reads the JSON of ModelQuota and ModelPrices documents. Look at the book's `faults` before using it.
    pub fn read_quotas(&self, documents: Vec<Vec<u8>>) -> Result<Quotas, Error> {
        let bytes = documents.iter().map(Vec::len).sum();
        let book = self.call(bytes, |rules, store| rules.call_read_quotas(store, &documents))?;
        let mut prices = HashMap::<_, HashMap<_, _>>::new();
        for (position, price) in book.prices.iter().enumerate() {
            prices.entry(price.origin.clone()).or_default().insert(price.model.clone(), position);
        }
        Ok(Quotas { book, component: self.clone(), documents, prices })
    }

    /// The most that a call can use. It is refused if a quota caps something for which it has no bound.
    pub fn worst_case(
        &self,
        call: CallSize,
        price: Option<&Price>,
        quotas: &[Quota],
    ) -> Result<Quantities, Error> {
        self.call(QUOTA_BYTES * quotas.len(), |rules, store| {
            rules.call_worst_case(store, call, price, quotas)
        })
    }

    /// Adds a worst case to what is held, and refuses if that would pass a limit.
    pub fn hold_quotas(
        &self,
        quotas: &[Quota],
        accounts: &Accounts,
        worst_case: Quantities,
        now: i64,
    ) -> Result<Hold, Error> {
        self.call(QUOTA_BYTES * quotas.len(), |rules, store| {
            rules.call_hold_quotas(store, quotas, accounts, worst_case, now)
        })
    }

    /// What a call is charged. Any part of its usage that is unknown is charged at its worst case.
    pub fn price_usage(
        &self,
        worst_case: Quantities,
        price: Option<&Price>,
        usage: Usage,
    ) -> Result<Quantities, Error> {
        self.call(0, |rules, store| rules.call_price_usage(store, worst_case, price, usage))
    }

    /// Replaces a hold with its charge, in the periods in which it was held.
    pub fn settle_quotas(
        &self,
        accounts: &Accounts,
        worst_case: Quantities,
        charge: Quantities,
        held_at: i64,
    ) -> Result<Accounts, Error> {
        self.call(QUOTA_BYTES * accounts.shared.len(), |rules, store| {
            rules.call_settle_quotas(store, accounts, worst_case, charge, held_at)
        })
    }

    /// What is spent and held under each quota now, and when that resets.
    pub fn quota_states(
        &self,
        quotas: &[Quota],
        accounts: &Accounts,
        now: i64,
    ) -> Result<Vec<QuotaState>, Error> {
        self.call(QUOTA_BYTES * quotas.len(), |rules, store| {
            rules.call_quota_states(store, quotas, accounts, now)
        })
    }
}
