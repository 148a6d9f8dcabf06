//! The handle through which a service uses its store.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use tokio::sync::oneshot;

use crate::operation::{Job, LONG_TIME_LIMIT, Operation, Query, Reply};
use crate::postgres::Postgres;
use crate::schema::Access;
use crate::sqlite::Sqlite;
use crate::{Cell, Columns, Error, RowRequest, Rows};

const TIME_LIMIT: Duration = Duration::from_secs(5);

/// The database that holds a store.
pub enum Location {
    /// An SQLite database in this folder.
    Folder(PathBuf),
    /// A PostgreSQL database.
    Postgres {
        /// The connection string, which may hold a password.
        url: String,
        /// The TLS configuration, which is used unless the URL names its own files.
        tls: Box<rustls::ClientConfig>,
    },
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

/// An open store with the tables of `R`. Its async methods need a Tokio runtime.
pub struct Store<R: Rows> {
    database: Database<R>,
    time_limit: Duration,
}

enum Database<R: Rows> {
    Sqlite(Sqlite<R>),
    Postgres(Arc<Postgres<R>>),
}

impl<R: Rows> Store<R> {
    /// Opens the store, and creates or migrates it as needed. Every method of the result gives up after 5 seconds.
    ///
    /// # Errors
    /// The URL or its TLS files are invalid, or the database cannot be opened or migrated. A store that a newer version
    /// wrote is also an error, and is left untouched.
    pub fn open(location: Location) -> Result<Self> {
        Self::with(location, Access::Create, TIME_LIMIT)
    }

    /// Opens the store for a command that works beside the service, without creating or migrating anything. Every
    /// method of the result gives up after 10 minutes.
    ///
    /// # Errors
    /// The URL or its TLS files are invalid, the database cannot be opened, or the store is missing or has another
    /// format version.
    pub fn open_existing(location: Location) -> Result<Self> {
        Self::with(location, Access::Existing, LONG_TIME_LIMIT)
    }

    fn with(location: Location, access: Access, time_limit: Duration) -> Result<Self> {
        let database = match location {
            Location::Folder(folder) => Database::Sqlite(Sqlite::open(&folder, access)?),
            Location::Postgres { url, tls } => {
                Database::Postgres(Postgres::open(&url, *tls, access, time_limit)?.into())
            }
        };
        Ok(Self { database, time_limit })
    }

    /// Moves to another PostgreSQL URL, once a connection to it has found this store there. Transactions that are under
    /// way finish on their old connections.
    ///
    /// # Errors
    /// Either location is SQLite, or the new URL does not lead to a writable store of this format version. The old URL
    /// then stays in use.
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
    ///
    /// # Errors
    /// The store is unavailable, or a reader is still using the log.
    pub async fn purge_log(&self) -> Result<(), Error> {
        self.submit(Job::PurgeLog).await
    }

    /// Checks that the store takes writes. A read would prove too little, because a full disk and a read-only database
    /// still answer reads.
    ///
    /// # Errors
    /// The store is unavailable or cannot commit a write.
    pub async fn ping(&self) -> Result<(), Error> {
        self.submit(Job::Probe).await
    }

    /// Runs `change` on the requested rows. Whatever `change` has written is committed, even if it returns an error.
    /// Without a lock it may only read, and then it sees one consistent snapshot and waits for no writer.
    ///
    /// # Errors
    /// `change` returns an error, a key holds a NUL character, a requested row cannot be read, or the store is
    /// unavailable.
    pub async fn transact<T: Send + 'static, E: From<Error> + Send + 'static>(
        &self,
        request: RowRequest,
        change: impl FnOnce(&mut R) -> Result<T, E> + Send + 'static,
    ) -> Result<T, E> {
        // PostgreSQL cannot store a NUL, and would fail every operation that shares the transaction.
        if request.rows.iter().flat_map(|(_, key)| key).any(|text| text.contains('\0')) {
            return Err(Error::Unstorable.into());
        }
        let job = if request.locks.is_empty() { Job::Read } else { Job::Write };
        let apply = Box::new(move |rows: &mut R| Box::new(change(rows)) as _);
        let output = self.submit(|reply| job(Operation { request, apply, reply })).await?;
        #[expect(clippy::expect_used, reason = "The output is the value that `apply` boxed above.")]
        let result =
            output.downcast().expect("an operation's output has the type that it returned");
        *result
    }

    /// Returns the rows of a `SELECT`, which both databases must understand. Its parameters are `$1` and so on.
    ///
    /// # Errors
    /// The store is unavailable, the query fails, or a row cannot be read as a `T`.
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

    /// Runs a statement, and returns how many rows it changed. The statement takes no operation's lock, so use it only
    /// on rows that no operation changes.
    ///
    /// # Errors
    /// The store is unavailable, or the statement fails.
    pub async fn execute(&self, sql: String, parameters: Vec<Cell<'static>>) -> Result<u64, Error> {
        self.submit(|reply| Job::Execute(sql, parameters, reply)).await
    }

    async fn submit<T>(&self, job: impl FnOnce(Reply<T>) -> Job<R>) -> Result<T, Error> {
        let (reply, answer) = oneshot::channel();
        let is_queued = match &self.database {
            Database::Sqlite(sqlite) => sqlite.submit(job(reply)),
            Database::Postgres(postgres) => postgres.submit(job(reply)),
        };
        let cause = match tokio::time::timeout(self.time_limit, answer).await {
            Ok(Ok(Ok(output))) => return Ok(output),
            Ok(Ok(Err(cause))) => cause,
            Ok(Err(_)) if is_queued => "its transaction was abandoned".into(),
            Ok(Err(_)) => "too many operations are waiting".into(),
            Err(_) => "it did not answer in time".into(),
        };
        Err(Error::Unavailable(cause))
    }
}
