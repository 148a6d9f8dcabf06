//! The embedded store.

use std::fs::{DirBuilder, OpenOptions};
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt};
use std::path::Path;
use std::time::Duration;

use anyhow::{Context, Result, bail};
use rusqlite::types::ValueRef;
use rusqlite::{Connection, OpenFlags, params_from_iter};
use serde_json::{Map, Value};

use crate::backend::{Access, Backend};
use crate::{Records, Schema, Table, Wanted};

pub struct Sqlite {
    connection: Connection,
    tables: &'static [Table],
    by_key: Vec<String>,
    /// Written when a table's first row shows its columns.
    upserts: Vec<Option<String>>,
}

impl Sqlite {
    pub fn open(folder: &Path, schema: Schema, access: Access) -> Result<Self> {
        let (file, tables) = (folder.join(format!("{}.sqlite", schema.name)), schema.tables);
        let connection = connect(&file, &schema, access)
            .with_context(|| format!("cannot open `{}`", file.display()))?;
        let by_key = |table: &Table| {
            format!(
                "SELECT * FROM {} WHERE {}",
                table.name,
                table.key_is(|index| format!("?{}", index + 1))
            )
        };
        Ok(Self {
            connection,
            tables,
            by_key: tables.iter().map(by_key).collect(),
            upserts: vec![None; tables.len()],
        })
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
            for (index, column) in row.as_ref().column_names().enumerate() {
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

impl Backend for Sqlite {
    fn begin(&mut self, wanted: &Wanted) -> Result<Records> {
        self.execute(if wanted.locks.is_empty() { "BEGIN" } else { "BEGIN IMMEDIATE" })?;
        let mut records = vec![Vec::new(); self.tables.len()];
        for ((table, sql), records) in self.tables.iter().zip(&self.by_key).zip(&mut records) {
            wanted.of(table).try_for_each(|key| self.query(sql, key, records))?;
        }
        Ok(records)
    }

    fn commit(&mut self, changes: &Records) -> Result<()> {
        for ((table, sql), records) in self.tables.iter().zip(&mut self.upserts).zip(changes) {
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

fn connect(file: &Path, schema: &Schema, access: Access) -> Result<Connection> {
    // A connection that can write would tidy the log on closing, even of a store that it refused.
    if access != Access::Create || file.exists() {
        let reader = Connection::open_with_flags(file, OpenFlags::SQLITE_OPEN_READ_ONLY)?;
        schema.migration(version(&reader, schema)?, access)?;
        if access == Access::Read {
            return Ok(reader);
        }
    }
    DirBuilder::new().recursive(true).mode(0o700).create(file.parent().context("no folder")?)?;
    // Its log takes the same mode. A prompt may be among the rows.
    if !file.exists() {
        OpenOptions::new().append(true).create(true).mode(0o600).open(file)?;
    }
    let connection = Connection::open(file)?;
    connection.busy_timeout(Duration::from_secs(2))?;
    // FULL syncs the log at every commit. `fullfsync` makes that true on macOS.
    connection.execute_batch("PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL; PRAGMA fullfsync = ON; PRAGMA secure_delete = ON; BEGIN IMMEDIATE")?;
    connection.execute_batch(&schema.migration(version(&connection, schema)?, access)?)?;
    connection.execute_batch("COMMIT")?;
    Ok(connection)
}

fn version(connection: &Connection, schema: &Schema) -> Result<i64> {
    let versions = schema.versions_table();
    if !connection.table_exists(None::<&str>, &*versions)? {
        return Ok(0);
    }
    Ok(connection
        .query_row(&format!("SELECT max(version) FROM {versions}"), [], |row| row.get(0))?)
}

fn column(value: &Value) -> Result<ValueRef<'_>> {
    Ok(match (value, value.as_i64()) {
        (Value::Null, _) => ValueRef::Null,
        (Value::String(text), _) => text.as_str().into(),
        (_, Some(number)) => ValueRef::Integer(number),
        _ => bail!("a column cannot hold this value"),
    })
}
