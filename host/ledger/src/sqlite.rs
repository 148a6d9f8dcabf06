//! The embedded store.

use std::fs::DirBuilder;
use std::os::unix::fs::DirBuilderExt;
use std::path::Path;
use std::time::Duration;

use anyhow::{Context, Result, bail};
use rusqlite::types::ValueRef;
use rusqlite::{Connection, OpenFlags, params_from_iter};
use serde_json::{Map, Value};

use crate::rows::{Records, TABLES, Table, Wanted};
use crate::store::{Access, Store, VERSION_QUERY, migration};

const FILE: &str = "ledger.sqlite";

pub struct Sqlite {
    connection: Connection,
    by_key: [String; 4],
    /// Written when a table's first row shows its columns.
    upserts: [Option<String>; 4],
}

impl Sqlite {
    pub fn open(folder: &Path, access: Access) -> Result<Self> {
        let file = folder.join(FILE);
        let connection =
            connect(&file, access).with_context(|| format!("cannot open `{}`", file.display()))?;
        let by_key = TABLES.each_ref().map(|table| {
            format!(
                "SELECT * FROM {} WHERE {}",
                table.name,
                table.key_is(|index| format!("?{}", index + 1))
            )
        });
        Ok(Self { connection, by_key, upserts: Default::default() })
    }

    fn query(
        &self,
        sql: &str,
        parameters: &[impl AsRef<str>],
        records: &mut Vec<Value>,
    ) -> Result<()> {
        let mut statement = self.connection.prepare_cached(sql)?;
        let mut rows = statement.query(params_from_iter(parameters.iter().map(AsRef::as_ref)))?;
        while let Some(row) = rows.next()? {
            let mut record = Map::new();
            for (index, column) in row.as_ref().column_names().into_iter().enumerate() {
                let value = match row.get_ref(index)? {
                    ValueRef::Null => Value::Null,
                    ValueRef::Integer(number) => number.into(),
                    text => text.as_str()?.into(),
                };
                record.insert(column.into(), value);
            }
            records.push(record.into());
        }
        Ok(())
    }

    fn execute(&self, sql: &str) -> Result<()> {
        Ok(self.connection.prepare_cached(sql)?.execute([]).map(drop)?)
    }
}

impl Store for Sqlite {
    fn begin(&mut self, wanted: &Wanted) -> Result<Records> {
        self.execute(if wanted.locks.is_empty() { "BEGIN" } else { "BEGIN IMMEDIATE" })?;
        let mut records = Records::default();
        for ((keys, sql), records) in wanted.keys().into_iter().zip(&self.by_key).zip(&mut records)
        {
            keys.iter().try_for_each(|key| self.query(sql, key, records))?;
        }
        Ok(records)
    }

    fn commit(&mut self, changes: &Records) -> Result<()> {
        for ((table, sql), records) in TABLES.iter().zip(&mut self.upserts).zip(changes) {
            for record in records.iter().filter_map(Value::as_object) {
                let sql = sql.get_or_insert_with(|| {
                    let (columns, marks): (Vec<_>, Vec<_>) =
                        record.keys().map(|column| (column.as_str(), "?")).unzip();
                    format!(
                        "INSERT INTO {} ({}) VALUES ({}) {}",
                        table.name,
                        columns.join(", "),
                        marks.join(", "),
                        table.on_conflict()
                    )
                });
                let values = record.values().map(column).collect::<Result<Vec<_>>>()?;
                self.connection.prepare_cached(sql)?.execute(params_from_iter(values))?;
            }
        }
        self.execute("COMMIT")
    }

    fn select(
        &mut self,
        table: &Table,
        condition: &str,
        parameters: &[&str],
    ) -> Result<Vec<Value>> {
        let mut records = Vec::new();
        self.query(
            &format!("SELECT * FROM {} WHERE {}", table.name, condition.replace('$', "?")),
            parameters,
            &mut records,
        )?;
        Ok(records)
    }
}

fn connect(file: &Path, access: Access) -> Result<Connection> {
    // A connection that can write would tidy the log on closing, even of a store that it refused.
    if access == Access::Read || file.exists() {
        let reader = Connection::open_with_flags(file, OpenFlags::SQLITE_OPEN_READ_ONLY)?;
        migration(version(&reader)?, access)?;
        if access == Access::Read {
            return Ok(reader);
        }
    }
    DirBuilder::new().recursive(true).mode(0o700).create(file.parent().context("no folder")?)?;
    let connection = Connection::open(file)?;
    connection.busy_timeout(Duration::from_secs(2))?;
    // FULL syncs the log at every commit. `fullfsync` makes that true on macOS.
    connection.execute_batch("PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL; PRAGMA fullfsync = ON; BEGIN IMMEDIATE")?;
    connection.execute_batch(&migration(version(&connection)?, access)?.unwrap_or_default())?;
    connection.execute_batch("COMMIT")?;
    Ok(connection)
}

fn version(connection: &Connection) -> Result<i64> {
    if !connection.table_exists(None::<&str>, "celln_authz_versions")? {
        return Ok(0);
    }
    Ok(connection.query_row(VERSION_QUERY, [], |row| row.get(0))?)
}

fn column(value: &Value) -> Result<ValueRef<'_>> {
    Ok(match (value, value.as_i64()) {
        (Value::Null, _) => ValueRef::Null,
        (Value::String(text), _) => text.as_str().into(),
        (_, Some(number)) => ValueRef::Integer(number),
        _ => bail!("a column cannot hold this value"),
    })
}
