//! The handle through which a service uses its store.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use tokio::sync::oneshot;

use crate::operation::{Job, LONG_PATIENCE, Operation, Query, Reply};
use crate::postgres::Postgres;
use crate::schema::Access;
use crate::sqlite::Sqlite;
use crate::{Cell, Columns, Error, RowRequest, Rows};

const PATIENCE: Duration = Duration::from_secs(5);

pub enum Location {
    /// SQLite, in this folder.
    Folder(PathBuf),
    /// PostgreSQL. The URL may hold a password. `tls` is used unless the URL names its own files.
    Postgres { url: String, tls: Box<rustls::ClientConfig> },
}

impl Location {
    /// Lists the certificates, keys and revocation lists that a PostgreSQL URL names, so that they can be watched.
    pub fn tls_files(&self) -> Vec<PathBuf> {
        match self {
            Self::Folder(_) => Vec::new(),
            Self::Postgres { url, .. } => crate::postgres::tls_files(url),
        }
    }
}

/// Its async methods need a Tokio runtime.
pub struct Store<R: Rows> {
    database: Database<R>,
    patience: Duration,
}

enum Database<R: Rows> {
    Sqlite(Sqlite<R>),
    Postgres(Arc<Postgres<R>>),
}

impl<R: Rows> Store<R> {
    /// Creates or migrates the store. One that a newer version wrote is refused and left untouched.
    /// Every method gives up after 5 seconds.
    pub fn open(location: Location) -> Result<Self> {
        Self::with(location, Access::Create, PATIENCE)
    }

    /// For a command that works beside the service. It creates and migrates nothing, and every method
    /// gives up after 10 minutes.
    pub fn open_existing(location: Location) -> Result<Self> {
        Self::with(location, Access::Existing, LONG_PATIENCE)
    }

    fn with(location: Location, access: Access, patience: Duration) -> Result<Self> {
        let database = match location {
            Location::Folder(folder) => Database::Sqlite(Sqlite::open(&folder, access)?),
            Location::Postgres { url, tls } => {
                Database::Postgres(Postgres::open(&url, *tls, access, patience)?.into())
            }
        };
        Ok(Self { database, patience })
    }

    /// Moves to another PostgreSQL URL, once a connection to it has found this store there. Transactions that are
    /// under way finish on their old connections. After an error, nothing has changed.
    pub async fn reconnect(&self, location: Location) -> Result<()> {
        match (&self.database, location) {
            (Database::Postgres(postgres), Location::Postgres { url, tls }) => {
                postgres.reconnect(&url, *tls).await
            }
            _ => anyhow::bail!("a store cannot move to or from SQLite while it is open"),
        }
    }

    /// Empties SQLite's write-ahead log, which still holds old versions of rows after their text is erased.
    /// PostgreSQL's own log and dead rows are its administrator's to remove, so there this does nothing.
    pub async fn purge_log(&self) -> Result<(), Error> {
        self.submit(Job::PurgeLog).await
    }

    /// Whether the store takes writes. A full disk and a read-only database still answer reads.
    pub async fn ping(&self) -> Result<(), Error> {
        self.submit(Job::Probe).await
    }

    /// Runs `change` on the wanted rows. Whatever it has written is committed, even if it returns an
    /// error. With no lock it may only read, and then it sees one moment and waits for no writer.
    pub async fn transact<T: Send + 'static, E: From<Error> + Send + 'static>(
        &self,
        wanted: RowRequest,
        change: impl FnOnce(&mut R) -> Result<T, E> + Send + 'static,
    ) -> Result<T, E> {
        // PostgreSQL cannot store one, and would fail everyone who shares the transaction.
        if wanted.rows.iter().flat_map(|(_, key)| key).any(|text| text.contains('\0')) {
            return Err(Error::Unstorable.into());
        }
        let job = if wanted.locks.is_empty() { Job::Read } else { Job::Write };
        let apply = Box::new(move |rows: &mut R| Box::new(change(rows)) as _);
        let output = self.submit(|reply| job(Operation { wanted, apply, reply })).await?;
        *output.downcast().expect("an operation's output has the type that it returned")
    }

    /// The rows of a `SELECT` that both databases understand. Its parameters are `$1` and so on.
    pub async fn query<T: Columns>(
        &self,
        sql: String,
        parameters: Vec<Cell<'static>>,
    ) -> Result<Vec<T>, Error> {
        let records = self.submit(|reply| Job::Query(Query { sql, parameters, reply })).await?;
        let rows = records.into_iter().map(|cells| T::read(&mut cells.into_iter().peekable()));
        rows.collect::<Result<_>>()
            .map_err(|error| Error::Unavailable(format!("a row cannot be read: {error:#}")))
    }

    /// Runs a statement, and says how many rows it changed. It takes no operation's lock, so use it only on
    /// rows that no operation changes.
    pub async fn execute(&self, sql: String, parameters: Vec<Cell<'static>>) -> Result<u64, Error> {
        self.submit(|reply| Job::Execute(sql, parameters, reply)).await
    }

    async fn submit<T>(&self, job: impl FnOnce(Reply<T>) -> Job<R>) -> Result<T, Error> {
        let (reply, answer) = oneshot::channel();
        let is_queued = match &self.database {
            Database::Sqlite(sqlite) => sqlite.submit(job(reply)),
            Database::Postgres(postgres) => postgres.submit(job(reply)),
        };
        let cause = match tokio::time::timeout(self.patience, answer).await {
            Ok(Ok(Ok(output))) => return Ok(output),
            Ok(Ok(Err(cause))) => cause,
            Ok(Err(_)) if is_queued => "its transaction was abandoned".into(),
            Ok(Err(_)) => "too many operations are waiting".into(),
            Err(_) => "it did not answer in time".into(),
        };
        Err(Error::Unavailable(cause))
    }
}
