//! Tests resolving through a `ClusterReader`.

use std::pin::pin;
use std::sync::Mutex;
use std::task::{Context, Poll, Waker};

use celln_authz::{ClusterReader, FindingCode, LiveError, Lookup, ObjectKey, Secret, SecretPin};

use crate::*;

/// A reader that answers from `first`, and from `later` once the policies are listed for the second time. If there is
/// no `later`, that read fails.
struct Changing {
    first: World,
    later: Option<World>,
    reads: Mutex<Vec<Lookup>>,
}

impl ClusterReader for Changing {
    type Error = &'static str;

    async fn read(&self, lookups: &[Lookup]) -> Result<Vec<Vec<u8>>, Self::Error> {
        let mut reads = self.reads.lock().unwrap();
        reads.extend_from_slice(lookups);
        let lists = reads.iter().filter(|lookup| matches!(lookup, Lookup::All(_))).count();
        let world =
            if lists < 2 { &self.first } else { self.later.as_ref().ok_or("it is down")? };
        let is_wanted = |object: &&Value| {
            lookups.iter().any(|lookup| match lookup {
                Lookup::All(kind) => object["kind"] == kind.name(),
                Lookup::One(key) => {
                    object["kind"] == key.kind.name() && object["metadata"]["name"] == *key.name
                }
            })
        };
        let objects = world.named_objects().map(|(_, object)| object);
        Ok(objects.filter(is_wanted).map(|object| object.to_string().into()).collect())
    }

    async fn secret(
        &self,
        key: &ObjectKey,
        pin: &SecretPin,
    ) -> Result<Option<Secret>, Self::Error> {
        assert_eq!((&*key.name, &*pin.connection_name), ("key", "connection"));
        self.reads.lock().unwrap().push(Lookup::One(key.clone()));
        Ok(arguments!(celln_authz, &self.first).0.secrets.pop())
    }
}

fn resolve_live(later: Option<World>) -> (Result<Resolution, LiveError<&'static str>>, usize) {
    let reader = Changing { first: World::default(), later, reads: Mutex::default() };
    let request = arguments!(celln_authz, &reader.first).1;
    let resolving = pin!(COMPONENT.resolve_live(&reader, &request));
    let Poll::Ready(result) = resolving.poll(&mut Context::from_waker(Waker::noop())) else {
        panic!("it waited")
    };
    (result, reader.reads.lock().unwrap().len())
}

#[test]
fn it_reads_what_the_run_needs_twice_and_the_secret_once() {
    let (result, reads) = resolve_live(Some(World::default()));
    assert_eq!((result.unwrap(), reads), (resolve(&World::default()).unwrap(), 2 * 10 + 1));
}

#[test]
fn a_change_between_the_reads_is_a_refusal_and_a_failed_read_is_not() {
    let (result, _) = resolve_live(Some(World::default().with("/tier/spec/ceilings/maxTurns", 17)));
    let Err(LiveError::Refused(denial)) = result else { panic!("{result:?}") };
    assert_eq!(denial.findings[0].code, FindingCode::ChangedBetweenReads);
    assert!(matches!(resolve_live(None).0, Err(LiveError::Unreadable("it is down"))));

    let (result, _) = resolve_live(Some(World::default().with("/run/spec/timeout", 123_456)));
    let shown = format!("{result:?}");
    assert!(
        matches!(result, Err(LiveError::Mistake { .. })) && !shown.contains("123456"),
        "{shown}"
    );
}
