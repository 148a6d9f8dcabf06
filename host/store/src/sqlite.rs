//! The embedded store. One thread writes and another reads, so a read never waits for a commit.

use std::fs::{DirBuilder, OpenOptions};
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::{Path, PathBuf};
use std::sync::mpsc::{self, Receiver, SyncSender};
use std::time::Duration;
use std::{iter, thread};

use anyhow::{Context, Result};
use rusqlite::types::{Assign, Null, ValueRef};
use rusqlite::{CachedStatement, Connection, OpenFlags, Params, ToSql, params_from_iter};

use crate::operation::{
    Job, MAX_BATCH, MAX_WAITING, Operation, Query, Records, answer, apply, fail, requested_keys,
};
use crate::rows::Status;
use crate::schema::{Access, migration, versions_table};
use crate::table::{each, names};
use crate::{Cell, Rows, Table};

/// How long to wait for another process, such as a `ledger` command, to finish writing.
const BUSY_TIME: Duration = Duration::from_secs(2);
const PURGE_TIME: Duration = Duration::from_millis(250);
/// The size of a probe's write. It is as large as a usual batch, because a nearly full disk still takes small writes.
const PROBE_BYTES: usize = 64 << 10;

pub struct Sqlite<R> {
    reads: SyncSender<Job<R>>,
    writes: SyncSender<Job<R>>,
}

impl<R: Rows> Sqlite<R> {
    pub fn open(folder: &Path, access: Access) -> Result<Self> {
        let file = folder.join(format!("{}.sqlite", R::NAME));
        let writer = prepare::<R>(&file, access)
            .with_context(|| format!("cannot open `{}`", file.display()))?;
        Ok(Self {
            reads: Worker::start(&file, OpenFlags::SQLITE_OPEN_READ_ONLY, None)?,
            writes: Worker::start(&file, OpenFlags::SQLITE_OPEN_READ_WRITE, writer)?,
        })
    }

    /// Queues a job, or returns false if too many jobs are waiting.
    pub fn submit(&self, job: Job<R>) -> bool {
        match job {
            Job::Read(_) | Job::Query(_) => self.reads.try_send(job).is_ok(),
            Job::Write(_) | Job::Execute(..) | Job::Probe(_) | Job::PurgeLog(_) => {
                self.writes.try_send(job).is_ok()
            }
        }
    }
}

struct Worker {
    file: PathBuf,
    flags: OpenFlags,
    /// The open connection. It is dropped after an error, which rolls back whatever it had not committed.
    connection: Option<Connection>,
    /// The statements for each table, in the schema's order.
    statements: Vec<Statements>,
}

struct Statements {
    select: String,
    insert: String,
    update: String,
}

impl Statements {
    fn of(table: &Table) -> Self {
        let name = table.name;
        let columns = names(&table.columns);
        let is_key =
            each(table.key(), " AND ", |column, position| format!("{column} = ?{position}"));
        let values = each(&table.columns, ", ", |_, position| format!("?{position}"));
        let changes = each(table.others(), ", ", |column, position| {
            format!("{column} = ?{}", table.key_length + position)
        });
        Self {
            select: format!("SELECT {columns} FROM {name} WHERE {is_key}"),
            insert: format!("INSERT INTO {name} ({columns}) VALUES ({values})"),
            update: format!("UPDATE {name} SET {changes} WHERE {is_key}"),
        }
    }
}

impl Worker {
    fn start<R: Rows>(
        file: &Path,
        flags: OpenFlags,
        connection: Option<Connection>,
    ) -> Result<SyncSender<Job<R>>> {
        let statements =
            R::default().tables().iter().map(|rows| Statements::of(rows.table())).collect();
        let mut worker = Self { file: file.into(), flags, connection, statements };
        let (sender, jobs) = mpsc::sync_channel(MAX_WAITING);
        thread::Builder::new().name(R::NAME.into()).spawn(move || {
            // A service exits at a panic. A program that embeds the store loses only that batch.
            while catch_unwind(AssertUnwindSafe(|| worker.serve(&jobs))).is_err() {
                worker.connection = None;
            }
        })?;
        Ok(sender)
    }

    fn serve<R: Rows>(&mut self, jobs: &Receiver<Job<R>>) {
        while let Ok(first) = jobs.recv() {
            let mut batch = Vec::new();
            for job in iter::once(first).chain(jobs.try_iter()).take(MAX_BATCH) {
                match job {
                    Job::Read(operation) | Job::Write(operation) => batch.push(operation),
                    Job::Query(Query { sql, parameters, reply }) => {
                        let records = self.with_connection::<R, _>(|connection, _| {
                            let statement = connection.prepare_cached(&sql.replace('$', "?"));
                            fetch(&mut statement?, params_from_iter(parameters))
                        });
                        answer(reply, records);
                    }
                    Job::Execute(sql, parameters, reply) => {
                        answer(
                            reply,
                            self.with_connection::<R, _>(|connection, _| {
                                Ok(connection
                                    .execute(&sql.replace('$', "?"), params_from_iter(parameters))?
                                    as u64)
                            }),
                        );
                    }
                    Job::Probe(reply) => answer(reply, self.with_connection::<R, _>(probe::<R>)),
                    Job::PurgeLog(reply) => answer(reply, self.with_connection::<R, _>(purge_log)),
                }
            }
            if !batch.is_empty() {
                self.transact(batch);
            }
        }
    }

    fn transact<R: Rows>(&mut self, batch: Vec<Operation<R>>) {
        let begin = if self.flags == OpenFlags::SQLITE_OPEN_READ_ONLY {
            "BEGIN"
        } else {
            "BEGIN IMMEDIATE"
        };
        let loaded = self.with_connection::<R, _>(|connection, statements| {
            connection.prepare_cached(begin)?.execute([])?;
            load(connection, statements, &batch)
        });
        match loaded {
            Ok(mut rows) => {
                let results = apply(batch, &mut rows);
                results.answer(&self.with_connection::<R, _>(|connection, statements| {
                    commit(connection, statements, &mut rows)
                }));
            }
            Err(error) => fail(batch.into_iter().map(|operation| operation.reply), &error),
        }
    }

    fn with_connection<R: Rows, T>(
        &mut self,
        work: impl FnOnce(&Connection, &[Statements]) -> Result<T>,
    ) -> Result<T> {
        let connection = match self.connection.take() {
            Some(connection) => connection,
            None => connect::<R>(&self.file, self.flags, Access::Existing)
                .with_context(|| format!("cannot open `{}`", self.file.display()))?,
        };
        let value = work(&connection, &self.statements)?;
        self.connection = Some(connection);
        Ok(value)
    }
}

fn load<R: Rows>(
    connection: &Connection,
    statements: &[Statements],
    batch: &[Operation<R>],
) -> Result<R> {
    let mut rows = R::default();
    for (loaded, statements) in rows.tables().into_iter().zip(statements) {
        let keys = requested_keys(batch, loaded.table());
        if !keys.is_empty() {
            let mut select = connection.prepare_cached(&statements.select)?;
            for key in keys {
                fetch(&mut select, params_from_iter(key))?
                    .into_iter()
                    .for_each(|cells| loaded.add(cells));
            }
        }
    }
    Ok(rows)
}

fn commit<R: Rows>(connection: &Connection, statements: &[Statements], rows: &mut R) -> Result<()> {
    for (loaded, statements) in rows.tables().into_iter().zip(statements) {
        for (status, sql) in
            [(Status::New, &statements.insert), (Status::Changed, &statements.update)]
        {
            for cells in loaded.rows_with_status(status) {
                connection.prepare_cached(sql)?.execute(params_from_iter(cells))?;
            }
        }
    }
    connection.prepare_cached("COMMIT")?.execute([])?;
    Ok(())
}

fn probe<R: Rows>(connection: &Connection, _: &[Statements]) -> Result<()> {
    let versions = versions_table::<R>();
    Ok(connection.execute_batch(&format!(
        "BEGIN IMMEDIATE; INSERT INTO {versions} VALUES (zeroblob({PROBE_BYTES}));
         DELETE FROM {versions} WHERE rowid = last_insert_rowid(); COMMIT"
    ))?)
}

fn purge_log(connection: &Connection, _: &[Statements]) -> Result<()> {
    // Every write waits during the checkpoint, so it must give up quickly if another process is running a long report.
    connection.busy_timeout(PURGE_TIME)?;
    let was_busy: bool =
        connection.query_row("PRAGMA wal_checkpoint(TRUNCATE)", [], |row| row.get(0))?;
    connection.busy_timeout(BUSY_TIME)?;
    anyhow::ensure!(!was_busy, "a reader is still using the write-ahead log");
    Ok(())
}

fn fetch(statement: &mut CachedStatement<'_>, parameters: impl Params) -> Result<Records> {
    let cell = |value: ValueRef<'_>| match value {
        ValueRef::Null => Cell::Null,
        ValueRef::Integer(number) => Cell::Integer(number),
        other => other.as_str().map_or(Cell::Other, Cell::from),
    };
    let width = statement.column_count();
    let cells =
        |row: &rusqlite::Row<'_>| (0..width).map(|index| row.get_ref(index).map(cell)).collect();
    Ok(statement.query_map(parameters, cells)?.collect::<rusqlite::Result<_>>()?)
}

impl ToSql for Cell<'_> {
    fn to_sql(&self, to: Assign<'_>) -> rusqlite::Result<()> {
        match self {
            Self::Null => Null.to_sql(to),
            Self::Integer(number) => number.to_sql(to),
            Self::Text(text) => str::to_sql(text, to),
            Self::Other => {
                Err(rusqlite::Error::ToSqlConversionFailure("no column holds it".into()))
            }
        }
    }
}

/// Checks the store's version. With [`Access::Create`], also creates or migrates the store and returns the connection
/// that did so.
fn prepare<R: Rows>(file: &Path, access: Access) -> Result<Option<Connection>> {
    // The check uses a read-only connection. A writable one would checkpoint the log on closing, and so change even a
    // store whose version it had rejected.
    if access == Access::Existing || file.exists() {
        connect::<R>(file, OpenFlags::SQLITE_OPEN_READ_ONLY, access)?;
    }
    if access == Access::Existing {
        return Ok(None);
    }
    DirBuilder::new().recursive(true).mode(0o700).create(file.parent().context("no folder")?)?;
    // Only the owner may read the file, because a row may hold a prompt. SQLite gives its log the same mode.
    if !file.exists() {
        OpenOptions::new().append(true).create(true).mode(0o600).open(file)?;
    }
    let connection = connect::<R>(file, OpenFlags::SQLITE_OPEN_READ_WRITE, access)?;
    connection.execute_batch("PRAGMA journal_mode = WAL; BEGIN IMMEDIATE")?;
    connection.execute_batch(&migration::<R>(version::<R>(&connection)?, access)?)?;
    connection.execute_batch("COMMIT")?;
    Ok(Some(connection))
}

fn connect<R: Rows>(file: &Path, flags: OpenFlags, access: Access) -> Result<Connection> {
    let connection = Connection::open_with_flags(file, flags | OpenFlags::SQLITE_OPEN_NO_MUTEX)?;
    connection.busy_timeout(BUSY_TIME)?;
    connection.set_prepared_statement_cache_capacity(64);
    migration::<R>(version::<R>(&connection)?, access)?;
    // FULL syncs the log at every commit. `fullfsync` makes that true on macOS.
    connection.execute_batch(
        "PRAGMA synchronous = FULL; PRAGMA fullfsync = ON; PRAGMA secure_delete = ON",
    )?;
    Ok(connection)
}

fn version<R: Rows>(connection: &Connection) -> Result<i64> {
    let versions = versions_table::<R>();
    if !connection.table_exists(None::<&str>, &*versions)? {
        return Ok(0);
    }
    Ok(connection
        .query_row(&format!("SELECT max(version) FROM {versions}"), [], |row| row.get(0))?)
}
