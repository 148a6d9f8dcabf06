//! Types that keep one kind of identifier from being passed as another.

/// Declares a newtype around a `String` for each kind of identifier. Each is stored as one text column.
///
/// The field is private and there is no `Deref`, so text becomes an identifier only through `new`. Attributes,
/// such as further derives, are passed on to the struct.
#[macro_export]
macro_rules! identifiers {
    ($($(#[$attribute:meta])* $visibility:vis struct $name:ident;)*) => {$(
        #[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
        $(#[$attribute])*
        $visibility struct $name(String);

        impl $name {
            /// Wraps the text as it is, without checking it.
            pub fn new(text: impl Into<String>) -> Self {
                Self(text.into())
            }

            /// Returns the identifier's text.
            pub fn as_str(&self) -> &str {
                &self.0
            }
        }

        impl std::fmt::Display for $name {
            fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                std::fmt::Display::fmt(&self.0, formatter)
            }
        }

        impl $crate::Columns for $name {
            fn describe(name: &str, columns: &mut Vec<$crate::Column>) {
                <String as $crate::Columns>::describe(name, columns);
            }

            fn read(cells: &mut $crate::Cells) -> $crate::anyhow::Result<Self> {
                <String as $crate::Columns>::read(cells).map(Self)
            }

            fn write<'a>(&'a self, cells: &mut Vec<$crate::Cell<'a>>) {
                $crate::Columns::write(&self.0, cells);
            }
        }
    )*};
}
