use std::net::TcpListener;
use std::process::{Child, Command};
use std::sync::atomic::{AtomicU32, Ordering};

use rustix::process::{Pid, Signal, kill_process};

/// A child process that does not outlive its test.
pub struct Process {
    pub child: Child,
    last_signal: Signal,
}

impl Process {
    pub fn start(command: &mut Command, last_signal: Signal) -> Self {
        let child = command.spawn().unwrap_or_else(|error| {
            panic!("cannot run {:?}: {error}; see CONTRIBUTING.md", command.get_program())
        });
        Self { child, last_signal }
    }

    pub fn signal(&self, signal: Signal) {
        kill_process(Pid::from_child(&self.child), signal).unwrap();
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        if self.child.try_wait().unwrap().is_none() {
            self.signal(self.last_signal);
            self.child.wait().unwrap();
        }
    }
}

/// Returns a free port for a server that cannot be told to pick its own. The port is below the range that clients draw
/// from.
pub fn free_port() -> u16 {
    static NEXT: AtomicU32 = AtomicU32::new(0);
    loop {
        let port = 20_000
            + ((std::process::id() * 61 + NEXT.fetch_add(1, Ordering::Relaxed)) % 10_000) as u16;
        if TcpListener::bind(("127.0.0.1", port)).is_ok() {
            return port;
        }
    }
}
