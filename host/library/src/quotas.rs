//! Calls for quotas and prices. The caller stores the accounts, and must read and write them in one transaction.

use std::collections::HashMap;

use crate::{
    Accounts, CallSize, Component, Error, Hold, Label, Price, Quantities, Quota, QuotaBook,
    QuotaState, Usage,
};

/// The most namespaces that the component takes in one call.
const MAX_NAMESPACES: usize = 4096;
/// The rough amount of work for one quota or one pool, counted as bytes of input so that the call gets enough fuel.
const QUOTA_BYTES: usize = 256;

/// The quotas and prices of some ModelQuota and ModelPrices documents.
#[derive(Clone, Debug)]
pub struct Quotas {
    book: QuotaBook,
    component: Component,
    documents: Vec<Vec<u8>>,
    /// The position of each price in the book, by origin and then by model.
    prices: HashMap<String, HashMap<String, usize>>,
}

impl Quotas {
    /// Returns the parsed quotas and prices. If its `faults` is not empty, these quotas must not be enforced, and
    /// [`Self::select`] fails.
    pub fn book(&self) -> &QuotaBook {
        &self.book
    }

    /// Takes the labels of each of some namespaces, and returns the quotas that apply to each, in the same order.
    ///
    /// # Errors
    /// - [`Error::Mistake`]: a document is invalid, which means that the book's `faults` is not empty.
    /// - [`Error::Fault`]: the host could not finish the call.
    pub fn select(&self, namespaces: &[Vec<Label>]) -> Result<Vec<Vec<Quota>>, Error> {
        let bytes = self.documents.iter().map(Vec::len).sum::<usize>();
        let mut selected = Vec::new();
        for batch in namespaces.chunks(MAX_NAMESPACES) {
            let labels = batch
                .iter()
                .flatten()
                .map(|label| label.key.len() + label.value.len())
                .sum::<usize>();
            let positions = self
                .component
                .call(bytes.saturating_mul(1 + batch.len()) + labels, |rules, store| {
                    rules.call_select_quotas(store, &self.documents, batch)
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

    /// Returns the price of a model at an origin, if there is one. Give both as a decision's route names them.
    pub fn price(&self, origin: &str, model: &str) -> Option<&Price> {
        self.book.prices.get(*self.prices.get(origin)?.get(model)?)
    }
}

impl Component {
    /// Reads the JSON of ModelQuota and ModelPrices documents. An invalid field does not fail the call but is listed
    /// in the book's `faults`, so check that list before using the result.
    ///
    /// # Errors
    /// - [`Error::Mistake`]: the documents are over the limits of a cluster's objects.
    /// - [`Error::Fault`]: the host could not finish the call.
    pub fn read_quotas(&self, documents: Vec<Vec<u8>>) -> Result<Quotas, Error> {
        let bytes = documents.iter().map(Vec::len).sum();
        let book = self.call(bytes, |rules, store| rules.call_read_quotas(store, &documents))?;
        let mut prices = HashMap::<_, HashMap<_, _>>::new();
        for (position, price) in book.prices.iter().enumerate() {
            prices.entry(price.origin.clone()).or_default().insert(price.model.clone(), position);
        }
        Ok(Quotas { book, component: self.clone(), documents, prices })
    }

    /// Returns the most that a model call can use, which is what to hold before it is sent.
    ///
    /// # Errors
    /// - [`Error::Refused`]: a quota caps something for which the call has no bound: money when the model has no
    ///   price, or the input of media when the price has no `max_input_tokens`.
    /// - [`Error::Fault`]: the host could not finish the call.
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

    /// Adds a call's worst case to what the accounts hold. Store the returned accounts before calling the provider.
    ///
    /// # Errors
    /// - [`Error::Refused`]: what is spent and held, with this call, would pass a quota's limit.
    /// - [`Error::Mistake`]: a time is out of range, or the accounts do not match the quotas.
    /// - [`Error::Fault`]: the host could not finish the call.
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

    /// Returns what to charge for a call, given the usage that its provider reported. Any part of the usage that is
    /// unknown is charged at its worst case.
    ///
    /// # Errors
    /// - [`Error::Fault`]: the host could not finish the call.
    pub fn price_usage(
        &self,
        worst_case: Quantities,
        price: Option<&Price>,
        usage: Usage,
    ) -> Result<Quantities, Error> {
        self.call(0, |rules, store| rules.call_price_usage(store, worst_case, price, usage))
    }

    /// Replaces a call's hold with its charge, and returns the new accounts. The charge counts in the periods that
    /// were current at `held_at`, which is the `at` of the [`Hold`].
    ///
    /// # Errors
    /// - [`Error::Mistake`]: a time is out of range.
    /// - [`Error::Fault`]: the host could not finish the call.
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

    /// Returns what is spent and held under each quota at `now`, and when each quota resets.
    ///
    /// # Errors
    /// - [`Error::Mistake`]: a time is out of range, or the accounts do not match the quotas.
    /// - [`Error::Fault`]: the host could not finish the call.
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
