//! Shares something scarce, such as slots or bytes, between tenants.
//!
//! Nothing is taken back from a tenant that holds it. Instead, as the pool fills up, it goes first to those
//! who hold the least, and the last of it only to those who hold very little.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use tokio::sync::Notify;

/// The name under which a tenant's use is counted, which is its namespace.
pub type Tenant = Arc<str>;

/// A pool of a scarce resource that tenants share.
pub struct FairShare {
    capacity: usize,
    /// The amount that is kept for tenants that hold at most `little`.
    reserve: usize,
    little: usize,
    held: Mutex<Held>,
    freed: Notify,
}

#[derive(Default)]
struct Held {
    total: usize,
    by_tenant: HashMap<Tenant, usize>,
}

/// The reason why a share cannot grow.
#[derive(Debug, PartialEq)]
pub enum Full {
    /// The pool does not have that much left.
    ForEveryone,
    /// The tenant is at its limit, or what is left is kept for tenants that hold less.
    ForTenant,
}

/// What one tenant holds for one purpose, until this is dropped.
pub struct Share {
    pool: Arc<FairShare>,
    tenant: Tenant,
    amount: usize,
}

impl FairShare {
    /// Returns an unused pool, whose last `reserve` units go only to tenants that hold at most `little`.
    pub fn new(capacity: usize, reserve: usize, little: usize) -> Arc<Self> {
        Arc::new(Self { capacity, reserve, little, held: Mutex::default(), freed: Notify::new() })
    }

    /// Returns the size of the whole pool.
    pub fn capacity(&self) -> usize {
        self.capacity
    }

    /// Returns an empty share for a tenant.
    pub fn share(self: &Arc<Self>, tenant: &Tenant) -> Share {
        Share { pool: Arc::clone(self), tenant: Arc::clone(tenant), amount: 0 }
    }

    fn held(&self) -> MutexGuard<'_, Held> {
        self.held.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Share {
    /// Adds `more` to the share. `tenant_limit` bounds all of the tenant's shares together. If that limit is the whole
    /// pool, the tenant may also use the reserve.
    ///
    /// # Errors
    /// The pool has too little left, or the tenant may not have that much of it.
    pub fn grow(&mut self, more: usize, tenant_limit: usize) -> Result<(), Full> {
        let pool = &self.pool;
        let mut held = self.pool.held();
        let free = pool.capacity - held.total;
        let left = free.checked_sub(more).ok_or(Full::ForEveryone)?;
        let own = held.by_tenant.get(&self.tenant).unwrap_or(&0) + more;
        let is_above_equal_part = (own - more) * held.by_tenant.len() > held.total;
        let must_leave = match own {
            _ if own <= pool.little || tenant_limit == pool.capacity => 0,
            // A tenant with more than an equal part must leave more free. What it gives back then goes to the others,
            // until all hold the same.
            _ if is_above_equal_part => pool.reserve + pool.reserve / 4,
            _ => pool.reserve,
        };
        if own > tenant_limit || left < must_leave {
            return Err(Full::ForTenant);
        }
        if more > 0 {
            held.total += more;
            held.by_tenant.insert(Arc::clone(&self.tenant), own);
            self.amount += more;
        }
        Ok(())
    }

    /// Waits until the share can grow.
    pub async fn grow_when_free(&mut self, more: usize, tenant_limit: usize) {
        let pool = Arc::clone(&self.pool);
        loop {
            let freed = pool.freed.notified();
            if self.grow(more, tenant_limit).is_ok() {
                return;
            }
            freed.await;
        }
    }

    /// Gives back whatever the share holds above `amount`.
    pub fn shrink_to(&mut self, amount: usize) {
        let less = self.amount.saturating_sub(amount);
        if less == 0 {
            return;
        }
        let mut held = self.pool.held();
        held.total -= less;
        self.amount -= less;
        match held.by_tenant.get_mut(&self.tenant) {
            Some(own) if *own > less => *own -= less,
            _ => drop(held.by_tenant.remove(&self.tenant)),
        }
        drop(held);
        self.pool.freed.notify_waiters();
    }
}

impl Drop for Share {
    fn drop(&mut self) {
        self.shrink_to(0);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn take_one(pool: &Arc<FairShare>, tenant: &str) -> Option<Share> {
        let mut share = pool.share(&tenant.into());
        share.grow(1, 768).ok().map(|()| share)
    }

    #[test]
    fn greedy_tenants_leave_room_for_a_newcomer_and_end_up_equal() {
        let pool = FairShare::new(1024, 16, 2);
        let mut greedy = ["a", "b", "c"]
            .map(|name| (name, Vec::from_iter(std::iter::from_fn(|| take_one(&pool, name)))));
        assert_eq!(greedy.each_ref().map(|(_, shares)| shares.len()), [768, 240, 2]);
        assert!(take_one(&pool, "newcomer").is_some());

        // Each tenant's calls end in turn, and whoever holds the most is always first to ask again.
        for _ in 0..2000 {
            for index in 0..3 {
                greedy[index].1.pop();
                for (name, shares) in &mut greedy {
                    shares.extend(std::iter::from_fn(|| take_one(&pool, name)));
                }
            }
        }
        let held = greedy.each_ref().map(|(_, shares)| shares.len());
        assert!(held.iter().all(|held| (320..350).contains(held)), "{held:?}");
        drop(greedy);
        assert!(pool.held().by_tenant.is_empty() && pool.held().total == 0);
    }
}
