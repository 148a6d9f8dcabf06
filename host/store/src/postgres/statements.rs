//! The SQL that loads and saves a batch's rows. Values always travel as typed parameters.

use anyhow::{Result, bail};
use tokio_postgres::types::{ToSql, Type};

use crate::rows::Status;
use crate::table::{each, names};
use crate::{Cell, Key, Rows, Table};

pub struct Statement<'a> {
    pub sql: String,
    pub parameters: Vec<(Box<dyn ToSql + Send + Sync + 'a>, Type)>,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Form {
    /// One statement serves any number of rows, so that few statements need to be prepared.
    General,
    /// A single row gets a simpler statement.
    QuickToPlan,
}

impl<'a> Statement<'a> {
    pub fn typed_parameters(&self) -> Vec<(&(dyn ToSql + Sync), Type)> {
        self.parameters.iter().map(|(value, kind)| (&**value as _, kind.clone())).collect()
    }

    pub fn with_locks(sql: &str, ids: Vec<i64>) -> Self {
        Self { sql: sql.into(), parameters: vec![(Box::new(ids), Type::INT8_ARRAY)] }
    }

    /// Returns the statement that reads the rows with these keys. `locking` is a clause such as `FOR UPDATE`, or is
    /// empty.
    pub fn load(table: &Table, keys: &[&'a Key], locking: &str) -> Self {
        let select = |value: &str| {
            let is_key = each(table.key(), " AND ", |column, position| {
                format!("{column} = {value}{position}")
            });
            format!("SELECT {} FROM {} WHERE {is_key}", names(&table.columns), table.name)
        };
        // A plain lookup of one key is the quickest both to plan and to run.
        if let [key] = keys {
            let parameters = key.iter().map(|part| (Box::new(part) as _, Type::TEXT)).collect();
            return Self { sql: format!("{} {locking}", select("$")), parameters };
        }
        #[expect(
            clippy::indexing_slicing,
            reason = "`RowRequest::row` has checked the length of every key."
        )]
        let part = |index: usize| Vec::from_iter(keys.iter().map(|key| &*key[index]));
        let lists = each(table.key(), ", ", |_, position| format!("${position}"));
        let parts = each(table.key(), ", ", |_, position| format!("part{position}"));
        // The limit keeps the planner from scanning the table instead of looking each key up.
        let found = format!("{} LIMIT 1 {locking}", select("part"));
        Self {
            sql: format!(
                "SELECT found.* FROM unnest({lists}) wanted({parts}), LATERAL ({found}) found"
            ),
            parameters: (0..table.key_length)
                .map(|index| (Box::new(part(index)) as _, Type::TEXT_ARRAY))
                .collect(),
        }
    }

    pub fn query(sql: &str, cells: &'a [Cell<'_>]) -> Result<Self> {
        let mut statement = Self { sql: sql.into(), parameters: Vec::new() };
        for cell in cells {
            statement.add_column(vec![cell.clone()], matches!(cell, Cell::Text(_)), true)?;
        }
        Ok(statement)
    }

    /// Returns one statement that saves all the changes, or `None` if nothing changed.
    pub fn save<R: Rows>(rows: &'a mut R, form: Form) -> Result<Option<Self>> {
        let mut statement = Self { sql: String::new(), parameters: Vec::new() };
        let mut writes = Vec::new();
        for loaded in rows.tables() {
            let table = loaded.table();
            let loaded = &*loaded;
            for status in [Status::New, Status::Changed] {
                let records = loaded.rows_with_status(status);
                if !records.is_empty() {
                    writes.push(statement.write(table, records, status, form)?);
                }
            }
        }
        let Some(last) = writes.pop() else { return Ok(None) };
        let others =
            writes.iter().enumerate().map(|(index, write)| format!("write{index} AS ({write})"));
        statement.sql = match &*Vec::from_iter(others).join(", ") {
            "" => last,
            others => format!("WITH {others} {last}"),
        };
        Ok(Some(statement))
    }

    /// Adds the records as parameters, and returns the SQL that writes them. A new row whose key turns out to be taken
    /// fails the transaction, and overwrites nothing.
    fn write(
        &mut self,
        table: &Table,
        records: Vec<Vec<Cell<'a>>>,
        status: Status,
        form: Form,
    ) -> Result<String> {
        let is_single = records.len() == 1 && form == Form::QuickToPlan;
        let before = self.parameters.len();
        let mut records = Vec::from_iter(records.into_iter().map(Vec::into_iter));
        for column in &table.columns {
            self.add_column(
                records.iter_mut().filter_map(Iterator::next).collect(),
                column.is_text,
                is_single,
            )?;
        }
        let marks = each(&table.columns, ", ", |_, position| format!("${}", before + position));
        let values = if is_single {
            format!("VALUES ({marks})")
        } else {
            format!("SELECT * FROM unnest({marks})")
        };
        let insert = format!("INSERT INTO {} ({}) {values}", table.name, names(&table.columns));
        if status == Status::New {
            return Ok(insert);
        }
        // An insert that always conflicts needs no join, so it is planned much faster than an update.
        let changes =
            each(table.others(), ", ", |column, _| format!("{column} = excluded.{column}"));
        Ok(format!("{insert} ON CONFLICT ({}) DO UPDATE SET {changes}", names(table.key())))
    }

    /// Adds one cell as a value, or several as an array.
    fn add_column(&mut self, cells: Vec<Cell<'a>>, is_text: bool, is_single: bool) -> Result<()> {
        let mut texts = Vec::new();
        let mut integers = Vec::new();
        for cell in cells {
            match (cell, is_text) {
                (Cell::Text(text), true) => texts.push(Some(text)),
                (Cell::Integer(number), false) => integers.push(Some(number)),
                (Cell::Null, true) => texts.push(None),
                (Cell::Null, false) => integers.push(None),
                _ => bail!("a column cannot hold this value"),
            }
        }
        self.parameters.push(match (is_text, is_single) {
            (true, true) => (Box::new(texts.remove(0)), Type::TEXT),
            (false, true) => (Box::new(integers.remove(0)), Type::INT8),
            (true, false) => (Box::new(texts), Type::TEXT_ARRAY),
            (false, false) => (Box::new(integers), Type::INT8_ARRAY),
        });
        Ok(())
    }
}
