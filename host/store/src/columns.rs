//! How a Rust value is spread over columns. Every column holds text or a 64-bit integer.

use std::borrow::Cow;

use anyhow::{Result, bail};

/// The value of one column in one row, or a parameter of a query.
#[derive(Clone, Debug, PartialEq)]
pub enum Cell<'a> {
    /// SQL's `NULL`.
    Null,
    /// A 64-bit integer.
    Integer(i64),
    /// A UTF-8 string.
    Text(Cow<'a, str>),
    /// A value of any other type, which only damage or another program can have stored.
    Other,
}

impl From<i64> for Cell<'_> {
    fn from(number: i64) -> Self {
        Self::Integer(number)
    }
}

impl From<&str> for Cell<'static> {
    fn from(text: &str) -> Self {
        Self::Text(text.to_owned().into())
    }
}

/// The cells of a row that have not been read yet.
pub type Cells = std::iter::Peekable<std::vec::IntoIter<Cell<'static>>>;

/// The description of one column.
pub struct Column {
    /// The column's name in SQL.
    pub name: String,
    /// Whether the column holds text. Otherwise it holds an integer.
    pub is_text: bool,
}

/// A value that fills one column, or a struct whose fields each fill their own. [`columns!`](crate::columns) declares
/// such a struct, so that none of its fields can be left out of a statement.
pub trait Columns: Sized + Send + 'static {
    /// Appends this type's columns. `name` is the name of the field that holds the value.
    fn describe(name: &str, columns: &mut Vec<Column>);

    /// Reads a value, taking one cell for each of its columns.
    ///
    /// # Errors
    /// A cell is missing, has the wrong type, or holds a value that this type does not allow.
    fn read(cells: &mut Cells) -> Result<Self>;

    /// Appends one cell for each of the value's columns.
    fn write<'a>(&'a self, cells: &mut Vec<Cell<'a>>);

    /// Returns the names of a struct's columns, separated by commas for a `SELECT`.
    fn names() -> String {
        let mut columns = Vec::new();
        Self::describe("", &mut columns);
        crate::table::names(&columns)
    }
}

impl Columns for String {
    fn describe(name: &str, columns: &mut Vec<Column>) {
        columns.push(Column { name: name.into(), is_text: true });
    }

    fn read(cells: &mut Cells) -> Result<Self> {
        let Some(Cell::Text(text)) = cells.next() else { bail!("it is not text") };
        Ok(text.into())
    }

    fn write<'a>(&'a self, cells: &mut Vec<Cell<'a>>) {
        cells.push(Cell::Text(self.into()));
    }
}

macro_rules! integers {
    ($($type:ty),*) => {$(
        impl Columns for $type {
            fn describe(name: &str, columns: &mut Vec<Column>) {
                columns.push(Column { name: name.into(), is_text: false });
            }

            fn read(cells: &mut Cells) -> Result<Self> {
                let Some(Cell::Integer(number)) = cells.next() else { bail!("it is not an integer") };
                Ok(number.try_into()?)
            }

            fn write<'a>(&'a self, cells: &mut Vec<Cell<'a>>) {
                // A number that does not fit fails its transaction.
                cells.push(i64::try_from(*self).map_or(Cell::Other, Cell::Integer));
            }
        }
    )*};
}
integers!(i64, u64, u8);

/// Stores `None` as `NULL`. `T` must fill exactly one column.
impl<T: Columns> Columns for Option<T> {
    fn describe(name: &str, columns: &mut Vec<Column>) {
        T::describe(name, columns);
    }

    fn read(cells: &mut Cells) -> Result<Self> {
        match cells.next_if_eq(&Cell::Null) {
            Some(_) => Ok(None),
            None => T::read(cells).map(Some),
        }
    }

    fn write<'a>(&'a self, cells: &mut Vec<Cell<'a>>) {
        match self {
            Some(value) => value.write(cells),
            None => cells.push(Cell::Null),
        }
    }
}

/// Declares structs whose fields are columns of the same names. A field that is itself such a struct
/// adds its own columns.
#[macro_export]
macro_rules! columns {
    ($(
        $(#[$attribute:meta])*
        $visibility:vis struct $name:ident {
            $($(#[$field_attribute:meta])* $field_visibility:vis $field:ident: $type:ty,)*
        }
    )*) => {$(
        $(#[$attribute])*
        $visibility struct $name {
            $($(#[$field_attribute])* $field_visibility $field: $type,)*
        }

        impl $crate::Columns for $name {
            fn describe(_: &str, columns: &mut Vec<$crate::Column>) {
                $(<$type as $crate::Columns>::describe(stringify!($field), columns);)*
            }

            fn read(cells: &mut $crate::Cells) -> $crate::anyhow::Result<Self> {
                use $crate::anyhow::Context;
                Ok(Self { $($field: <$type as $crate::Columns>::read(cells).context(stringify!($field))?,)* })
            }

            fn write<'a>(&'a self, cells: &mut Vec<$crate::Cell<'a>>) {
                $(self.$field.write(cells);)*
            }
        }
    )*};
}

/// Stores an enum in a text column, with the given word for each variant.
#[macro_export]
macro_rules! text_enum {
    ($type:ident: $($case:ident = $word:literal),* $(,)?) => {
        impl $crate::Columns for $type {
            fn describe(name: &str, columns: &mut Vec<$crate::Column>) {
                String::describe(name, columns);
            }

            fn read(cells: &mut $crate::Cells) -> $crate::anyhow::Result<Self> {
                match &*String::read(cells)? {
                    $($word => Ok(Self::$case),)*
                    _ => $crate::anyhow::bail!("it is not a known word"),
                }
            }

            fn write<'a>(&'a self, cells: &mut Vec<$crate::Cell<'a>>) {
                cells.push($crate::Cell::Text(match self { $(Self::$case => $word),* }.into()));
            }
        }
    };
}
