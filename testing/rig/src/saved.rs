//! Saves and restores a deployment's stores, as a tar of SQLite's folder or as a PostgreSQL dump.

use std::fs;
use std::path::Path;
use std::process::{Command, Stdio};

use crate::{Deployment, Postgres, Store};

impl Store {
    pub fn name(self) -> &'static str {
        if self == Self::Sqlite { "sqlite" } else { "postgres" }
    }
}

impl Deployment {
    pub fn save_store(&self, folder: &Path) {
        match &self.postgres {
            Some(postgres) => run(Command::new("pg_dump")
                .args(["--no-owner", "--file"])
                .arg(folder.join("postgres.sql"))
                .arg(Postgres::url(postgres.port))),
            None => run(Command::new("tar")
                .args(["--owner=0", "--group=0", "--numeric-owner", "--exclude=*-shm", "-czf"])
                .arg(folder.join("sqlite.tar.gz"))
                .arg("-C")
                .arg(self.path(""))
                .arg("state")),
        }
    }

    pub fn restore_store(&self, folder: &Path) {
        match &self.postgres {
            Some(postgres) => run(Command::new("psql")
                .args(["--no-psqlrc", "--quiet", "--set=ON_ERROR_STOP=1"])
                .arg(Postgres::url(postgres.port))
                .stdin(fs::File::open(folder.join("postgres.sql")).unwrap())),
            None => run(Command::new("tar")
                .args(["--no-same-owner", "--touch", "-xzf"])
                .arg(folder.join("sqlite.tar.gz"))
                .arg("-C")
                .arg(self.path(""))),
        }
    }
}

fn run(command: &mut Command) {
    assert!(command.stdout(Stdio::null()).status().unwrap().success(), "{command:?}");
}
