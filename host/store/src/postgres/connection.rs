//! One connection, and the transactions that run on it.
//!
//! Nothing outlives a transaction: settings are local to it, and statements are unnamed. So a pooler such
//! as PgBouncer may give each transaction another server connection. All the statements of one step are
//! sent before any answer is awaited, which makes the step one round trip.

use std::collections::BTreeSet;
use std::sync::OnceLock;
use std::time::Duration;

use anyhow::{Context, Result};
use futures_util::future::maybe_done;
use futures_util::poll;
use tokio::task::AbortHandle;
use tokio::{join, try_join};
use tokio_postgres::error::SqlState;
use tokio_postgres::types::{ToSql, Type};
use tokio_postgres::{Client, SimpleQueryMessage};

use super::queue::{Resource, lock_id};
use super::statements::Statement;
use super::url::Server;
use crate::operation::{Query, Records};
use crate::schema::{Access, migration, versions_table};
use crate::{Cell, Key, Rows};

/// Each statement then sees all that was committed before its locks were granted.
const BEGIN_WRITING: &str = "BEGIN ISOLATION LEVEL READ COMMITTED";
const BEGIN_READING: &str = "BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY";
/// A replica that freezes in a transaction loses it before those who wait for its locks give up.
const FREEZE_LIMIT: &str = "SET LOCAL idle_in_transaction_session_timeout = '3s'";
/// After this long a batch stops waiting, and goes on without the operations that need the lock.
const LOCK_LIMIT: &str = "SET LOCAL lock_timeout = '200ms'";

pub struct Connection {
    client: Client,
    task: AbortHandle,
    /// The statements that limit the time of a transaction.
    limits: String,
    /// The statement that makes a commit reach the disk, whatever the server's default is or becomes.
    durability: OnceLock<String>,
}

impl Drop for Connection {
    /// The task would otherwise wait for the answers of a server that has stalled.
    fn drop(&mut self) {
        self.task.abort();
    }
}

impl Connection {
    pub async fn open(server: &Server, patience: Duration) -> Result<Self> {
        let connecting = server.config.connect(server.tls.clone());
        let (client, connection) = connecting.await.context("cannot connect to PostgreSQL")?;
        Ok(Self {
            client,
            task: tokio::spawn(connection).abort_handle(),
            limits: format!(
                "{FREEZE_LIMIT}; SET LOCAL statement_timeout = {}",
                patience.as_millis()
            ),
            durability: OnceLock::new(),
        })
    }

    pub async fn migrate<R: Rows>(&self, access: Access) -> Result<()> {
        let (lock, versions) = (lock_id::<R>(&Key::new()), versions_table::<R>());
        self.execute(&format!(
            "{BEGIN_WRITING}; {FREEZE_LIMIT}; SELECT pg_advisory_xact_lock({lock})"
        ))
        .await?;
        let version = match &*self.values(&format!("SELECT to_regclass('{versions}')")).await? {
            [] => 0,
            _ => self
                .values(&format!("SELECT max(version) FROM {versions}"))
                .await?
                .concat()
                .parse()?,
        };
        self.execute(&format!("{} COMMIT", migration::<R>(version, access)?)).await
    }

    /// Every connection checks, because the server may have been restored or replaced since the last.
    pub async fn check_version<R: Rows>(&self) -> Result<()> {
        let sql = format!(
            "SELECT max(version), current_setting('synchronous_commit') FROM {}",
            versions_table::<R>()
        );
        let [version, default] =
            <[_; 2]>::try_from(self.values(&sql).await?).ok().context("it has no version")?;
        migration::<R>(version.parse()?, Access::Existing)?;
        let level =
            if default == "remote_apply" || default == "remote_write" { &default } else { "on" };
        self.durability.get_or_init(|| format!("SET LOCAL synchronous_commit = {level}"));
        Ok(())
    }

    fn begin_writing(&self) -> String {
        let durability = self.durability.get().expect("the version was checked");
        format!("{BEGIN_WRITING}; {}; {LOCK_LIMIT}; {durability}", self.limits)
    }

    /// Starts a transaction, takes its locks and then reads its rows. None if something stayed locked,
    /// and then the transaction is over.
    pub async fn begin<R: Rows>(&self, wanted: &[Resource]) -> Result<Option<R>> {
        let ids = Vec::from_iter(lock_ids(wanted).map(|id| id.to_string())).join(",");
        let lock = format!(
            "SELECT count(pg_advisory_xact_lock(id)) FROM unnest('{{{ids}}}'::bigint[]) id"
        );
        let begin = format!("{}; {lock}", self.begin_writing());
        let (begun, loaded) =
            join!(biased; self.execute(&begin), self.load::<R>(wanted, "FOR UPDATE"));
        match begun.and(loaded) {
            Ok(records) => Ok(Some(rows_from(records))),
            Err(error) if is_lock_timeout(&error) => self.execute("ROLLBACK").await.map(|()| None),
            Err(error) => Err(error),
        }
    }

    /// Returns once the changes are durable.
    pub async fn commit<R: Rows>(&self, rows: &mut R) -> Result<()> {
        let Some(save) = Statement::save(rows)? else { return self.execute("COMMIT").await };
        // If the save fails, the server turns the commit into a rollback.
        try_join!(biased; self.fetch(save), self.execute("COMMIT")).map(drop)
    }

    pub async fn read<R: Rows>(
        &self,
        wanted: &[Resource],
        queries: &[Query],
    ) -> Result<(R, Vec<Records>)> {
        let statements =
            queries.iter().map(|query| Statement::query(&query.sql, &query.parameters));
        let statements = statements.collect::<Result<Vec<_>>>()?;
        let begin = format!("{BEGIN_READING}; {}", self.limits);
        let ((), records, answers, ()) = try_join!(
            biased;
            self.execute(&begin),
            self.load::<R>(wanted, ""),
            self.fetch_all(statements),
            self.execute("COMMIT"),
        )?;
        Ok((rows_from(records), answers))
    }

    /// Whether these can be had after the usual short wait.
    pub async fn can_lock<R: Rows>(&self, wanted: &[Resource]) -> Result<bool> {
        match self.begin::<R>(wanted).await? {
            Some(_) => self.execute("ROLLBACK").await.map(|()| true),
            None => Ok(false),
        }
    }

    /// Those that another session holds just now. It waits for none.
    pub async fn find_locked<R: Rows>(&self, wanted: &[Resource]) -> Result<Vec<Resource>> {
        let ids = Vec::from_iter(lock_ids(wanted));
        let try_locks = Statement {
            sql: "SELECT id FROM unnest($1) id WHERE NOT pg_try_advisory_xact_lock(id)".into(),
            parameters: vec![(Box::new(ids), Type::INT8_ARRAY)],
        };
        let begin = format!("{BEGIN_WRITING}; {}", self.limits);
        let ((), locks, existing, free, ()) = try_join!(
            biased;
            self.execute(&begin),
            self.fetch(try_locks),
            self.load::<R>(wanted, ""),
            self.load::<R>(wanted, "FOR UPDATE SKIP LOCKED"),
            self.execute("ROLLBACK"),
        )?;
        let locks = locks.concat().into_iter().filter_map(|cell| match cell {
            Cell::Integer(id) => Some(Resource::Lock(id)),
            _ => None,
        });
        let [existing, free] = [existing, free].map(row_resources::<R>);
        Ok(locks.chain(existing.difference(&free).cloned()).collect())
    }

    pub async fn probe<R: Rows>(&self) -> Result<()> {
        let (begin, versions) = (self.begin_writing(), versions_table::<R>());
        let write =
            format!("INSERT INTO {versions} VALUES (0); DELETE FROM {versions} WHERE version = 0");
        self.execute(&format!("{begin}; {write}; COMMIT")).await
    }

    /// The wanted rows that exist, each with the position of its table.
    async fn load<R: Rows>(
        &self,
        wanted: &[Resource],
        locking: &str,
    ) -> Result<Vec<(usize, Records)>> {
        let (mut positions, mut statements) = (Vec::new(), Vec::new());
        for (position, table) in R::default().tables().iter().map(|rows| rows.table()).enumerate() {
            let keys = Vec::from_iter(wanted.iter().filter_map(|resource| match resource {
                Resource::Row(name, key) if *name == table.name => Some(key),
                _ => None,
            }));
            if !keys.is_empty() {
                positions.push(position);
                statements.push(Statement::load(table, &keys, locking));
            }
        }
        Ok(positions.into_iter().zip(self.fetch_all(statements).await?).collect())
    }

    /// Sends every statement when it is first polled, so that they all precede whatever is sent next.
    async fn fetch_all(&self, statements: Vec<Statement<'_>>) -> Result<Vec<Records>> {
        let mut fetches = Vec::from_iter(
            statements.into_iter().map(|statement| Box::pin(maybe_done(self.fetch(statement)))),
        );
        for fetch in &mut fetches {
            let _ = poll!(fetch.as_mut());
        }
        let mut answers = Vec::new();
        for mut fetch in fetches {
            fetch.as_mut().await;
            answers.push(fetch.as_mut().take_output().expect("it has finished")?);
        }
        Ok(answers)
    }

    async fn fetch(&self, Statement { sql, parameters }: Statement<'_>) -> Result<Records> {
        let parameters =
            parameters.iter().map(|(value, kind)| (&**value as &(dyn ToSql + Sync), kind.clone()));
        let rows = self.client.query_typed(&sql, &Vec::from_iter(parameters)).await?;
        Ok(rows.iter().map(|row| (0..row.len()).map(|index| cell(row, index)).collect()).collect())
    }

    async fn execute(&self, sql: &str) -> Result<()> {
        Ok(self.client.batch_execute(sql).await?)
    }

    /// The values of a query's first row, without its nulls.
    async fn values(&self, sql: &str) -> Result<Vec<String>> {
        let row =
            self.client.simple_query(sql).await?.into_iter().find_map(|message| match message {
                SimpleQueryMessage::Row(row) => Some(row),
                _ => None,
            });
        let row = row.context("the query gave no row")?;
        Ok((0..row.len()).filter_map(|index| row.get(index).map(Into::into)).collect())
    }
}

fn cell(row: &tokio_postgres::Row, index: usize) -> Cell<'static> {
    let value = match *row.columns()[index].type_() {
        Type::INT8 => row.try_get(index).map(|number: Option<i64>| number.map(Cell::from)),
        _ => row.try_get(index).map(|text: Option<&str>| text.map(Cell::from)),
    };
    value.map_or(Cell::Other, |value| value.unwrap_or(Cell::Null))
}

fn lock_ids(wanted: &[Resource]) -> impl Iterator<Item = i64> {
    wanted.iter().filter_map(|resource| match resource {
        Resource::Lock(id) => Some(*id),
        Resource::Row(..) => None,
    })
}

fn rows_from<R: Rows>(found: Vec<(usize, Records)>) -> R {
    let mut rows = R::default();
    let mut tables = rows.tables();
    for (position, records) in found {
        records.into_iter().for_each(|cells| tables[position].add(cells));
    }
    rows
}

fn row_resources<R: Rows>(found: Vec<(usize, Records)>) -> BTreeSet<Resource> {
    let tables = Vec::from_iter(R::default().tables().iter().map(|rows| rows.table()));
    let resources = found.iter().flat_map(|(position, records)| {
        let table = tables[*position];
        records.iter().map(|cells| Resource::Row(table.name, table.key_of(cells)))
    });
    resources.collect()
}

fn is_lock_timeout(error: &anyhow::Error) -> bool {
    error.downcast_ref().and_then(tokio_postgres::Error::code)
        == Some(&SqlState::LOCK_NOT_AVAILABLE)
}
