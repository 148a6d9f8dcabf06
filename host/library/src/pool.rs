//! A pool of reusable instances, each limited in fuel and memory. There is no limit on time, so a busy machine cannot
//! change a verdict.

use std::array;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Mutex, PoisonError};

use wasmtime::{ResourceLimiter, Trap};

use crate::Fault;
use crate::bindings::exports::celln::authz::rules::Guest;
use crate::bindings::{Authz, AuthzPre};

/// The fuel that every call gets, whatever the size of its input.
const BASE_FUEL: u64 = 500_000_000;
/// The further fuel for each byte that a call may have to work through.
const FUEL_PER_BYTE: u64 = 10_000;
/// The number of lists of idle instances. Each thread prefers one of them, so threads rarely share a lock, and a
/// thread usually gets back the instance that it used last.
const SHARDS: usize = 64;
const MAX_IDLE_PER_SHARD: usize = 4;
/// WebAssembly memory never shrinks, so an instance that a large call has grown is not kept.
const MAX_IDLE_MEMORY: usize = 64 << 20;

pub type Store = wasmtime::Store<Memory>;

#[derive(Clone, Copy)]
pub struct Limits {
    pub fuel: u64,
    pub memory: usize,
}

impl Default for Limits {
    fn default() -> Self {
        Self { fuel: u64::MAX, memory: 2 << 30 }
    }
}

pub struct Pool {
    linked: AuthzPre<Memory>,
    limits: Limits,
    shards: [Shard; SHARDS],
}

/// A list of idle instances. It is aligned so that no two shards share a cache line.
#[derive(Default)]
#[repr(align(128))]
struct Shard(Mutex<Vec<Instance>>);

impl Shard {
    fn take(&self) -> Option<Instance> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner).pop()
    }

    fn put(&self, instance: Instance) {
        let mut idle = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        if idle.len() < MAX_IDLE_PER_SHARD {
            idle.push(instance);
        }
    }
}

struct Instance {
    store: Store,
    exports: Authz,
}

impl Pool {
    /// Starts one instance, so that bytes with another interface fail here and not in a call.
    pub fn new(linked: AuthzPre<Memory>, limits: Limits) -> wasmtime::Result<Self> {
        let pool = Self { linked, limits, shards: array::from_fn(|_| Shard::default()) };
        pool.own_shard().put(pool.instantiate()?);
        Ok(pool)
    }

    pub fn compiled(&self) -> &wasmtime::component::Component {
        self.linked.instance_pre().component()
    }

    pub fn call<T>(
        &self,
        work_bytes: usize,
        call: impl FnOnce(&Guest, &mut Store) -> wasmtime::Result<T>,
    ) -> Result<T, Fault> {
        let shard = self.own_shard();
        let idle = shard.take().or_else(|| self.shards.iter().find_map(Shard::take));
        let mut instance = idle.map_or_else(|| self.instantiate(), Ok).map_err(fault)?;
        let fuel = FUEL_PER_BYTE.saturating_mul(work_bytes as u64).saturating_add(BASE_FUEL);
        instance.store.set_fuel(fuel.min(self.limits.fuel)).map_err(fault)?;
        // After a trap the instance's state is unknown, so it is dropped with the error.
        let answer =
            call(instance.exports.celln_authz_rules(), &mut instance.store).map_err(fault)?;
        if instance.store.data().used <= MAX_IDLE_MEMORY {
            shard.put(instance);
        }
        Ok(answer)
    }

    fn instantiate(&self) -> wasmtime::Result<Instance> {
        let mut store =
            Store::new(self.linked.engine(), Memory { used: 0, max: self.limits.memory });
        store.limiter(|memory| memory);
        store.set_fuel(BASE_FUEL)?;
        store.set_hostcall_fuel(self.limits.memory);
        let exports = self.linked.instantiate(&mut store)?;
        // An instance fills its caches during an ordinary call. Under tight limits that work could make a valid call
        // fail, so the caches are turned off.
        if self.limits.fuel < BASE_FUEL || self.limits.memory < MAX_IDLE_MEMORY {
            let _ = exports.celln_authz_rules().call_set_caching(&mut store, false)?;
        }
        Ok(Instance { store, exports })
    }

    #[expect(
        clippy::indexing_slicing,
        reason = "The index is a remainder of division by the array's length."
    )]
    fn own_shard(&self) -> &Shard {
        static THREADS: AtomicUsize = AtomicUsize::new(0);
        thread_local!(static NUMBER: usize = THREADS.fetch_add(1, Ordering::Relaxed));
        &self.shards[NUMBER.with(|number| number % SHARDS)]
    }
}

fn fault(error: wasmtime::Error) -> Fault {
    match (error.downcast_ref(), error.downcast_ref::<Fault>()) {
        (Some(Trap::OutOfFuel), _) => Fault::OutOfFuel,
        (_, Some(fault)) => fault.clone(),
        _ => Fault::Trap(format!("{error:#}")),
    }
}

/// The bytes that an instance has allocated in all its memories and tables, and the most that it may.
pub struct Memory {
    used: usize,
    max: usize,
}

impl Memory {
    fn grow(&mut self, bytes: usize) -> wasmtime::Result<bool> {
        self.used = self.used.saturating_add(bytes);
        if self.used > self.max { Err(Fault::OutOfMemory.into()) } else { Ok(true) }
    }
}

impl ResourceLimiter for Memory {
    fn memory_growing(
        &mut self,
        current: usize,
        desired: usize,
        _: Option<usize>,
    ) -> wasmtime::Result<bool> {
        self.grow(desired.saturating_sub(current))
    }

    fn table_growing(
        &mut self,
        current: usize,
        desired: usize,
        _: Option<usize>,
    ) -> wasmtime::Result<bool> {
        self.grow(desired.saturating_sub(current).saturating_mul(size_of::<usize>()))
    }
}
