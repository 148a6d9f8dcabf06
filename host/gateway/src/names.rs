//! Looks up providers' names. A lookup holds a thread that no timeout can take back, so calls to one
//! host share the lookup that is under way: a name that hangs then costs one thread, not all of them.

use std::collections::HashMap;
use std::net::{IpAddr, ToSocketAddrs};
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use tokio::sync::watch;

const TIME_LIMIT: Duration = Duration::from_secs(10);

type Answer = Result<Vec<IpAddr>, String>;

#[derive(Default)]
pub struct NameLookups(Arc<Mutex<HashMap<String, watch::Receiver<Option<Answer>>>>>);

impl NameLookups {
    pub async fn resolve(&self, host: &str) -> Answer {
        let mut lookup = self
            .0
            .lock()
            .unwrap_or_else(PoisonError::into_inner)
            .entry(host.into())
            .or_insert_with(|| self.look_up(host.into()))
            .clone();
        match tokio::time::timeout(TIME_LIMIT, lookup.wait_for(Option::is_some)).await {
            Ok(Ok(answer)) => answer.clone().unwrap_or(Ok(Vec::new())),
            _ => Err("no answer came in time".into()),
        }
    }

    fn look_up(&self, host: String) -> watch::Receiver<Option<Answer>> {
        let (reply, lookup) = watch::channel(None);
        let under_way = Arc::clone(&self.0);
        tokio::task::spawn_blocking(move || {
            let answer = (&*host, 0)
                .to_socket_addrs()
                .map(|addresses| addresses.map(|address| address.ip()).collect());
            under_way.lock().unwrap_or_else(PoisonError::into_inner).remove(&host);
            reply.send_replace(Some(answer.map_err(|error| error.to_string())));
        });
        lookup
    }
}
