//! Stores parsed objects by kind and name.

use std::collections::BTreeMap;

use bumpalo::Bump;

use crate::api::{Kind, Mistake};
use crate::field_error::{Checked, one_of, repeated};
use crate::json::Parser;
use crate::objects::agent::{Agent, Wrapper};
use crate::objects::catalogue::{Profile, Tool};
use crate::objects::connection::Connection;
use crate::objects::policy::Policy;
use crate::objects::run::Run;
use crate::objects::turn::Turn;
use crate::objects::{Key, Meta, Namespace, Object, Spec};

pub type ObjectsByKey<'a, S> = BTreeMap<Key<'a>, Box<Object<'a, S>>>;

/// A kind whose objects the store holds.
pub trait Stored<'a>: Sized {
    const KIND: Kind;

    fn objects<'s>(store: &'s Store<'a>) -> &'s ObjectsByKey<'a, Self>;
}

macro_rules! store {
    ($($field:ident: $kind:ident => $spec:ty),* $(,)?) => {
        #[derive(Default)]
        pub struct Store<'a> {
            $(pub $field: ObjectsByKey<'a, $spec>),*
        }

        impl<'a> Store<'a> {
            fn add(&mut self, meta: Meta<'a>) -> Checked {
                match meta.key.kind {
                    $(Kind::$kind => insert_object(&mut self.$field, meta),)*
                    Kind::Secret => one_of("/kind", "Secret", &[]),
                }
            }
        }

        $(impl<'a> Stored<'a> for $spec {
            const KIND: Kind = Kind::$kind;

            fn objects<'s>(store: &'s Store<'a>) -> &'s ObjectsByKey<'a, Self> {
                &store.$field
            }
        })*
    };
}

store! {
    namespaces: Namespace => Namespace,
    runs: AgentRun => Run<'a>,
    agents: Agent => Agent<'a>,
    wrappers: AgentRuntime => Wrapper<'a>,
    profiles: CellnRuntimeProfile => Profile<'a>,
    tools: ClusterCellnTool => Tool<'a>,
    policies: CellnExecutionPolicy => Policy<'a>,
    connections: ModelConnection => Connection<'a>,
    turns: AgentRunTurn => Turn<'a>,
}

impl<'a> Store<'a> {
    /// Parses every object, used or not, so that a mistake in one is reported at once and not only when a run needs it.
    pub fn parse(objects: &'a [Vec<u8>], argument: &str, arena: &'a Bump) -> Result<Self, Mistake> {
        Self::parse_with_keys(objects, argument, arena).map(|(store, _)| store)
    }

    /// Parses the objects as [`Self::parse`] does, and also returns each object's key, in order.
    pub fn parse_with_keys(
        objects: &'a [Vec<u8>],
        argument: &str,
        arena: &'a Bump,
    ) -> Result<(Self, Vec<Key<'a>>), Mistake> {
        let mut store = Self::default();
        let mut keys = Vec::with_capacity(objects.len());
        let mut parser = Parser::new(arena);
        for (index, json) in objects.iter().enumerate() {
            Meta::parse(json, &mut parser)
                .inspect(|meta| keys.push(meta.key))
                .and_then(|meta| store.add(meta))
                .map_err(|field_error| field_error.mistake(argument, Some(index)))?;
        }
        Ok((store, keys))
    }
}

fn insert_object<'a, S: Spec<'a>>(objects: &mut ObjectsByKey<'a, S>, meta: Meta<'a>) -> Checked {
    let key = meta.key;
    match objects.insert(key, Box::new(Object::read(meta)?)) {
        Some(_) => Err(repeated("/metadata/name", key.name)),
        None => Ok(()),
    }
}
