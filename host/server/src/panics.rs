//! What a panic does. Inside a request it fails only that request. Anywhere else, such as in the store or
//! a background task, it would leave a process that looks healthy and does not work, so the process exits.

use std::{panic, process};

use crate::log;

/// The exit status after a panic, which is `EX_SOFTWARE` in sysexits.h.
const EXIT_STATUS: i32 = 70;

tokio::task_local!(static IN_REQUEST: ());

/// Installs a hook that logs where a panic happened, and exits unless the panic was inside a request.
pub fn exit_on_panic() {
    panic::set_hook(Box::new(|panic| {
        // The message could hold a prompt or a key, so only the place is logged.
        tracing::error!(event = "panic", at = panic.location().map(tracing::field::display));
        if IN_REQUEST.try_with(|()| ()).is_err() {
            log::flush();
            process::exit(EXIT_STATUS);
        }
    }));
}

/// Marks a future as a request, so that its panic does not end the process. Tasks that it spawns are not marked.
pub fn in_request<F: Future>(request: F) -> impl Future<Output = F::Output> {
    IN_REQUEST.scope((), request)
}

#[cfg(test)]
mod tests {
    use std::env;
    use std::process::Command;

    use celln_authz_store::{Error, Location, RowRequest, Store};

    use super::*;

    celln_authz_store::columns! {
        pub struct Note {
            id: String,
            text: String,
        }
    }
    celln_authz_store::schema! {
        Rows is "notes", ["CREATE TABLE celln_authz_notes (id TEXT, text TEXT);"];
        notes: Note, keyed by 1;
    }

    async fn panic_in(place: &str, folder: String) {
        exit_on_panic();
        let store = Store::<Rows>::open(Location::Folder(folder.into())).unwrap();
        match place {
            "request" => drop(tokio::spawn(in_request(async { panic!() })).await),
            "task" => drop(tokio::spawn(async { panic!() }).await),
            _ => drop(
                in_request(store.transact::<(), Error>(RowRequest::default(), |_| panic!())).await,
            ),
        }
    }

    /// The test runs itself again in a separate process for each case.
    #[tokio::test]
    async fn only_a_requests_panic_is_survived() {
        if let (Ok(place), Ok(folder)) = (env::var("PANIC_IN"), env::var("STATE_DIR")) {
            return panic_in(&place, folder).await;
        }
        let folder = tempfile::tempdir().unwrap();
        for (place, status) in [("request", 0), ("task", EXIT_STATUS), ("store", EXIT_STATUS)] {
            let mut again = Command::new(env::current_exe().unwrap());
            again
                .arg("only_a_requests_panic")
                .env("PANIC_IN", place)
                .env("STATE_DIR", folder.path());
            assert_eq!(again.output().unwrap().status.code(), Some(status), "{place}");
        }
    }
}
