//! One connection, and the transactions that run on it.
//!
//! A pooler such as PgBouncer may give each transaction another server session. So unless the session is
//! known to be ours alone, nothing outlives a transaction: settings are local to it, and statements are
//! unnamed. All the statements of one step are sent before any answer is awaited, which makes the step one
//! round trip.

use std::collections::{BTreeSet, HashMap};
use std::future::ready;
use std::sync::{Arc, Mutex};
use std::task::Poll;
use std::time::Duration;

use anyhow::{Context, Result, bail};
use futures_util::future::BoxFuture;
use futures_util::poll;
use tokio::task::AbortHandle;
use tokio_postgres::error::SqlState;
use tokio_postgres::types::Type;
use tokio_postgres::{Client, SimpleQueryMessage};

use super::mutex::lock;
use super::queue::{Resource, lock_id};
use super::session::is_own_session;
use super::statements::{Form, Statement};
use super::url::Server;
use crate::operation::{LONG_TIME_LIMIT, Query, Records};
use crate::schema::{Access, migration, versions_table};
use crate::{Cell, Key, Rows};

/// The start of a writing transaction. At this level, each statement sees all that was committed before its locks were
/// granted.
const BEGIN_WRITING: &str = "BEGIN ISOLATION LEVEL READ COMMITTED";
const BEGIN_READING: &str = "BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY";
/// The setting that ends a frozen replica's transaction before those who wait for its locks give up.
const FREEZE_LIMIT: &str = "idle_in_transaction_session_timeout = '3s'";
/// The setting that limits a batch's wait for a lock. The batch then goes on without the operations that need it.
const LOCK_LIMIT: &str = "lock_timeout = '200ms'";
/// The planner's settings. A plan that is made once, perhaps for an empty table, must still suit a full one.
const PLANNING: &str =
    "SET plan_cache_mode = force_generic_plan; SET enable_seqscan = off; SET jit = off";

pub struct Connection {
    pub server: Arc<Server>,
    client: Client,
    task: AbortHandle,
    /// The `SET LOCAL` statements that every transaction must run when the session may be shared.
    local_settings: String,
    /// The prepared statements by their SQL, which are kept only in a session of our own. They are worth keeping
    /// because planning a statement takes the server longer than running it.
    prepared: Option<Mutex<HashMap<String, tokio_postgres::Statement>>>,
}

impl Drop for Connection {
    /// Aborts the connection's task, which would otherwise wait for the answers of a server that has stalled.
    fn drop(&mut self) {
        self.task.abort();
    }
}

impl Connection {
    /// Connects without checking the version or applying the settings, so the result is fit only for [`Self::migrate`].
    pub async fn open(server: &Arc<Server>) -> Result<Self> {
        let connecting = server.config.connect(server.tls.clone());
        let (client, connection) = connecting.await.context("cannot connect to PostgreSQL")?;
        let task = tokio::spawn(connection).abort_handle();
        Ok(Self {
            server: Arc::clone(server),
            client,
            task,
            local_settings: String::new(),
            prepared: None,
        })
    }

    /// Connects and applies the settings. Every connection checks the store's version, because the server may have been
    /// restored or replaced.
    pub async fn ready<R: Rows>(server: &Arc<Server>, time_limit: Duration) -> Result<Self> {
        let mut connection = Self::open(server).await?;
        let facts = "max(version), current_setting('synchronous_commit'), pg_backend_pid()";
        let facts =
            connection.values(&format!("SELECT {facts} FROM {}", versions_table::<R>())).await?;
        let [version, default, process] = &*facts else { bail!("the {} has no version", R::NAME) };
        migration::<R>(version.parse()?, Access::Existing)?;

        // A commit must reach the disk, whatever the server's default is or becomes.
        let durability = if default.starts_with("remote_") { default } else { "on" };
        let settings = [
            FREEZE_LIMIT,
            LOCK_LIMIT,
            &format!("statement_timeout = {}", time_limit.as_millis()),
            &format!("synchronous_commit = {durability}"),
        ];
        let set =
            |scope| String::from_iter(settings.map(|setting| format!("; SET {scope} {setting}")));
        // A command's few long reports gain nothing from being prepared.
        if time_limit < LONG_TIME_LIMIT
            && is_own_session(&connection.client, process.parse()?).await
        {
            connection.execute(&format!("{PLANNING}{}", set("SESSION"))).await?;
            connection.prepared = Some(Mutex::default());
        } else {
            connection.local_settings = set("LOCAL");
        }
        Ok(connection)
    }

    pub async fn migrate<R: Rows>(&self, access: Access) -> Result<()> {
        let lock = lock_id::<R>(&Key::new());
        let versions = versions_table::<R>();
        self.execute(&format!(
            "{BEGIN_WRITING}; SET LOCAL {FREEZE_LIMIT}; SELECT pg_advisory_xact_lock({lock})"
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

    /// Starts a transaction, takes its locks and then reads its rows. If something stayed locked, rolls the transaction
    /// back and returns `None`.
    pub async fn begin<R: Rows>(&self, resources: &[Resource]) -> Result<Option<R>> {
        let lock = Statement::with_locks(
            "SELECT count(pg_advisory_xact_lock(id)) FROM unnest($1) id",
            lock_ids(resources),
        );
        let (tables, loads) = self.loads::<R>(resources, "FOR UPDATE");
        match self.step(Some(BEGIN_WRITING), [lock].into_iter().chain(loads).collect(), None).await
        {
            Ok(answers) => Ok(Some(rows_from(tables, answers.into_iter().skip(1)))),
            Err(error) if is_lock_timeout(&error) => self.execute("ROLLBACK").await.map(|()| None),
            Err(error) => Err(error),
        }
    }

    /// Returns once the changes are durable. If saving fails, the server turns the commit into a rollback.
    pub async fn commit<R: Rows>(&self, rows: &mut R) -> Result<()> {
        let save = Statement::save(rows, self.form())?;
        self.step(None, Vec::from_iter(save), Some("COMMIT")).await.map(drop)
    }

    pub async fn read<R: Rows>(
        &self,
        resources: &[Resource],
        queries: &[Query],
    ) -> Result<(R, Vec<Records>)> {
        let (tables, mut statements) = self.loads::<R>(resources, "");
        for query in queries {
            statements.push(Statement::query(&query.sql, &query.parameters)?);
        }
        let mut loaded = self.step(Some(BEGIN_READING), statements, Some("COMMIT")).await?;
        let answers = loaded.split_off(tables.len());
        Ok((rows_from(tables, loaded), answers))
    }

    /// Returns whether the resources can be locked within the usual short wait.
    pub async fn can_lock<R: Rows>(&self, resources: &[Resource]) -> Result<bool> {
        match self.begin::<R>(resources).await? {
            Some(_) => self.execute("ROLLBACK").await.map(|()| true),
            None => Ok(false),
        }
    }

    /// Returns the resources that another session holds at this moment, without waiting for any.
    pub async fn find_locked<R: Rows>(&self, resources: &[Resource]) -> Result<Vec<Resource>> {
        let held = "SELECT id FROM unnest($1) id WHERE NOT pg_try_advisory_xact_lock(id)";
        let (tables, existing) = self.loads::<R>(resources, "");
        let (_, free) = self.loads::<R>(resources, "FOR UPDATE SKIP LOCKED");
        let statements = existing
            .into_iter()
            .chain(free)
            .chain([Statement::with_locks(held, lock_ids(resources))]);
        let answers =
            self.step(Some(BEGIN_WRITING), statements.collect(), Some("ROLLBACK")).await?;
        let mut answers = answers.into_iter();
        let [existing, free] = [(); 2].map(|()| row_resources::<R>(&tables, &mut answers));
        let locks = answers.flatten().flatten().filter_map(|cell| match cell {
            Cell::Integer(id) => Some(Resource::Lock(id)),
            _ => None,
        });
        Ok(locks.chain(existing.difference(&free).cloned()).collect())
    }

    pub async fn begin_plain(&self) -> Result<()> {
        self.step(Some(BEGIN_WRITING), Vec::new(), None).await.map(drop)
    }

    pub async fn execute_and_commit(&self, sql: &str, cells: &[Cell<'_>]) -> Result<u64> {
        let statement = Statement::query(sql, cells)?;
        let changed = self.client.execute_typed(sql, &statement.typed_parameters()).await?;
        self.execute("COMMIT").await.map(|()| changed)
    }

    pub async fn probe<R: Rows>(&self) -> Result<()> {
        let settings = &self.local_settings;
        let versions = versions_table::<R>();
        let write =
            format!("INSERT INTO {versions} VALUES (0); DELETE FROM {versions} WHERE version = 0");
        self.execute(&format!("{BEGIN_WRITING}{settings}; {write}; COMMIT")).await
    }

    fn form(&self) -> Form {
        if self.prepared.is_some() { Form::General } else { Form::QuickToPlan }
    }

    /// Returns the position of each table that has requested rows, and the statement that reads those rows.
    fn loads<'w, R: Rows>(
        &self,
        resources: &'w [Resource],
        locking: &str,
    ) -> (Vec<usize>, Vec<Statement<'w>>) {
        let tables = Vec::from_iter(R::default().tables().iter().map(|rows| rows.table()));
        let loads = tables.into_iter().enumerate().filter_map(|(position, table)| {
            let keys = Vec::from_iter(resources.iter().filter_map(|resource| match resource {
                Resource::Row(name, key) if *name == table.name => Some(key),
                _ => None,
            }));
            (!keys.is_empty()).then(|| (position, Statement::load(table, &keys, locking)))
        });
        loads.unzip()
    }

    /// Sends everything at once and in order, and returns each statement's rows or the first error.
    async fn step(
        &self,
        begin: Option<&str>,
        statements: Vec<Statement<'_>>,
        end: Option<&str>,
    ) -> Result<Vec<Records>> {
        let mut requests: Vec<BoxFuture<'_, Result<Option<Records>>>> = Vec::new();
        let command =
            |sql: String| Box::pin(async move { self.execute(&sql).await.map(|()| None) }) as _;
        requests.extend(begin.map(|begin| command(format!("{begin}{}", self.local_settings))));
        for statement in statements {
            let prepared = self.prepare(&statement).await?;
            requests.push(Box::pin(async move { self.fetch(statement, prepared).await.map(Some) }));
        }
        requests.extend(end.map(|end| command(end.into())));

        // A request is sent when it is first polled. One that fails there must not be followed by a commit.
        let mut sent = Vec::new();
        for mut request in requests {
            sent.push(match poll!(&mut request) {
                Poll::Pending => request,
                Poll::Ready(Ok(answer)) => Box::pin(ready(Ok(answer))),
                Poll::Ready(Err(error)) => {
                    sent.push(Box::pin(ready(Err(error))) as BoxFuture<'_, _>);
                    break;
                }
            });
        }
        let mut answers = Vec::new();
        for request in sent {
            answers.extend(request.await?);
        }
        Ok(answers)
    }

    async fn prepare(
        &self,
        Statement { sql, parameters }: &Statement<'_>,
    ) -> Result<Option<tokio_postgres::Statement>> {
        let Some(prepared) = &self.prepared else { return Ok(None) };
        if let Some(known) = lock(prepared).get(sql) {
            return Ok(Some(known.clone()));
        }
        let types = Vec::from_iter(parameters.iter().map(|(_, kind)| kind.clone()));
        let statement = self.client.prepare_typed(sql, &types).await?;
        lock(prepared).insert(sql.clone(), statement.clone());
        Ok(Some(statement))
    }

    async fn fetch(
        &self,
        statement: Statement<'_>,
        prepared: Option<tokio_postgres::Statement>,
    ) -> Result<Records> {
        let parameters = statement.typed_parameters();
        let rows = match prepared {
            Some(prepared) => {
                self.client
                    .query(&prepared, &Vec::from_iter(parameters.iter().map(|(value, _)| *value)))
                    .await?
            }
            None => self.client.query_typed(&statement.sql, &parameters).await?,
        };
        Ok(rows.iter().map(|row| (0..row.len()).map(|index| cell(row, index)).collect()).collect())
    }

    async fn execute(&self, sql: &str) -> Result<()> {
        Ok(self.client.batch_execute(sql).await?)
    }

    /// Returns the values of a query's first row, leaving out nulls.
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
    let value = match row.columns().get(index).map(tokio_postgres::Column::type_) {
        Some(&Type::INT8) => row.try_get(index).map(|number: Option<i64>| number.map(Cell::from)),
        _ => row.try_get(index).map(|text: Option<&str>| text.map(Cell::from)),
    };
    value.map_or(Cell::Other, |value| value.unwrap_or(Cell::Null))
}

fn lock_ids(resources: &[Resource]) -> Vec<i64> {
    let ids = resources.iter().filter_map(|resource| match resource {
        Resource::Lock(id) => Some(*id),
        Resource::Row(..) => None,
    });
    ids.collect()
}

fn rows_from<R: Rows>(positions: Vec<usize>, answers: impl IntoIterator<Item = Records>) -> R {
    let mut rows = R::default();
    let mut tables = rows.tables();
    for (position, records) in positions.into_iter().zip(answers) {
        #[expect(
            clippy::indexing_slicing,
            reason = "`loads` took the position from the same list of tables."
        )]
        let table = &mut tables[position];
        records.into_iter().for_each(|cells| table.add(cells));
    }
    rows
}

fn row_resources<R: Rows>(
    positions: &[usize],
    answers: impl Iterator<Item = Records>,
) -> BTreeSet<Resource> {
    let tables = Vec::from_iter(R::default().tables().iter().map(|rows| rows.table()));
    let found = positions.iter().zip(answers).flat_map(|(position, records)| {
        #[expect(
            clippy::indexing_slicing,
            reason = "`loads` took the position from the same list of tables."
        )]
        let table = tables[*position];
        records.into_iter().map(|cells| Resource::Row(table.name, table.key_of(&cells)))
    });
    found.collect()
}

fn is_lock_timeout(error: &anyhow::Error) -> bool {
    error.downcast_ref().and_then(tokio_postgres::Error::code)
        == Some(&SqlState::LOCK_NOT_AVAILABLE)
}
