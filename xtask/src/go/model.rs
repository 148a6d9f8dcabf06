//! Models the part of WIT that the interface may use, and gives its names in Go.

use std::collections::BTreeMap;
use std::path::Path;

use anyhow::{Context, Result, bail};
use wit_parser::{Docs, Resolve, TypeDefKind};

const INITIALISMS: [&str; 8] = ["id", "uid", "kid", "jti", "json", "https", "sha256", "utf8"];

pub struct Interface {
    /// The interface's name, with its package and version.
    pub name: String,
    pub types: Vec<Named>,
    pub functions: Vec<Function>,
}

pub struct Function {
    pub name: String,
    pub docs: Docs,
    pub params: Vec<Field>,
    /// The type that an `ok` holds, or the whole result's type if the function cannot fail.
    pub ok: Option<Type>,
    pub error: Option<Type>,
}

#[derive(Clone)]
pub enum Type {
    Bool,
    U32,
    U64,
    S64,
    String,
    Bytes,
    List(Box<Type>),
    Option(Box<Type>),
    Named(Box<Named>),
}

#[derive(Clone)]
pub struct Named {
    pub name: String,
    pub docs: Docs,
    pub shape: Shape,
}

#[derive(Clone)]
pub enum Shape {
    Record(Vec<Field>),
    Enum(Vec<Case>),
    Variant(Vec<Case>),
}

pub type Field = Member<Type>;
pub type Case = Member<Option<Type>>;

#[derive(Clone)]
pub struct Member<T> {
    pub name: String,
    pub docs: Docs,
    pub ty: T,
}

impl Interface {
    pub fn read(folder: &Path) -> Result<Self> {
        let mut wit = Resolve::new();
        wit.push_dir(folder)?;
        let (id, interface) = wit.interfaces.iter().next().context("no interface")?;
        let types =
            interface.types.values().map(|id| match convert(&wit, wit_parser::Type::Id(*id))? {
                Type::Named(named) => Ok(*named),
                _ => bail!("type aliases are not supported"),
            });
        Ok(Self {
            name: wit.id_of(id).context("the interface has no name")?,
            types: types.collect::<Result<_>>()?,
            functions: interface
                .functions
                .values()
                .map(|function| Function::new(&wit, function))
                .collect::<Result<_>>()?,
        })
    }
}

impl Function {
    fn new(wit: &Resolve, function: &wit_parser::Function) -> Result<Self> {
        let (ok, error) = match function.result {
            Some(wit_parser::Type::Id(id))
                if let TypeDefKind::Result(result) = &wit.types[id].kind =>
            {
                (result.ok, result.err)
            }
            other => (other, None),
        };
        let params = function
            .params
            .iter()
            .map(|param| Ok(member(&param.name, &Docs::default(), convert(wit, param.ty)?)));
        Ok(Self {
            name: function.name.clone(),
            docs: function.docs.clone(),
            params: params.collect::<Result<_>>()?,
            ok: ok.map(|ty| convert(wit, ty)).transpose()?,
            error: error.map(|ty| convert(wit, ty)).transpose()?,
        })
    }
}

fn member<T>(name: &str, docs: &Docs, ty: T) -> Member<T> {
    Member { name: name.into(), docs: docs.clone(), ty }
}

fn convert(wit: &Resolve, ty: wit_parser::Type) -> Result<Type> {
    use wit_parser::Type as Wit;
    let definition = match ty {
        Wit::Bool => return Ok(Type::Bool),
        Wit::U32 => return Ok(Type::U32),
        Wit::U64 => return Ok(Type::U64),
        Wit::S64 => return Ok(Type::S64),
        Wit::String => return Ok(Type::String),
        Wit::Id(id) => &wit.types[id],
        other => bail!("{other:?} is not supported"),
    };
    let shape = match &definition.kind {
        TypeDefKind::List(Wit::U8) => return Ok(Type::Bytes),
        TypeDefKind::List(item) => return Ok(Type::List(convert(wit, *item)?.into())),
        TypeDefKind::Option(value) => return Ok(Type::Option(convert(wit, *value)?.into())),
        TypeDefKind::Enum(cases) if cases.cases.len() <= 256 => Shape::Enum(
            cases.cases.iter().map(|case| member(&case.name, &case.docs, None)).collect(),
        ),
        TypeDefKind::Record(record) => {
            let fields = record
                .fields
                .iter()
                .map(|field| Ok(member(&field.name, &field.docs, convert(wit, field.ty)?)));
            Shape::Record(fields.collect::<Result<_>>()?)
        }
        TypeDefKind::Variant(variant) if variant.cases.len() <= 256 => {
            let cases = variant.cases.iter().map(|case| {
                Ok(member(&case.name, &case.docs, case.ty.map(|ty| convert(wit, ty)).transpose()?))
            });
            Shape::Variant(cases.collect::<Result<_>>()?)
        }
        other => bail!("this {} is not supported", other.as_str()),
    };
    let name = definition.name.clone().context("a type has no name")?;
    Ok(Type::Named(Named { name, docs: definition.docs.clone(), shape }.into()))
}

impl Type {
    pub fn go(&self) -> String {
        match self {
            Self::Bool => "bool".into(),
            Self::U32 => "uint32".into(),
            Self::U64 => "uint64".into(),
            Self::S64 => "int64".into(),
            Self::String => "string".into(),
            Self::Bytes => "[]byte".into(),
            Self::List(item) => format!("[]{}", item.go()),
            Self::Option(value) => format!("*{}", value.go()),
            Self::Named(named) => exported(&named.name),
        }
    }

    /// Returns the type's part in the names of the Go functions that lift and lower it, such as `ListString`.
    pub fn mangled(&self) -> String {
        match self {
            Self::Bytes => "Bytes".into(),
            Self::List(item) => format!("List{}", item.mangled()),
            Self::Option(value) => format!("Option{}", value.mangled()),
            Self::Named(_) => self.go(),
            _ => exported(&self.go()),
        }
    }

    /// Adds this type and every type within it to `all`, apart from those that `memory.go` handles by hand.
    pub fn gather<'a>(&'a self, all: &mut BTreeMap<String, &'a Self>) {
        match self {
            Self::List(inner) | Self::Option(inner) => inner.gather(all),
            Self::Named(named) => match &named.shape {
                Shape::Record(fields) => fields.iter().for_each(|field| field.ty.gather(all)),
                Shape::Enum(cases) | Shape::Variant(cases) => {
                    cases.iter().flat_map(|case| &case.ty).for_each(|ty| ty.gather(all))
                }
            },
            _ => return,
        }
        all.insert(self.mangled(), self);
    }
}

pub fn exported(name: &str) -> String {
    name.split('-')
        .map(
            |word| {
                if INITIALISMS.contains(&word) { word.to_uppercase() } else { capitalised(word) }
            },
        )
        .collect()
}

pub fn unexported(name: &str) -> String {
    name.split_once('-').map_or(name.into(), |(first, rest)| format!("{first}{}", exported(rest)))
}

pub fn capitalised(word: &str) -> String {
    word[..1].to_uppercase() + &word[1..]
}

/// Returns a Go comment that starts with `opening`, because Go wants a comment to start with the declared name.
pub fn comment(opening: &str, docs: &Docs) -> String {
    let lines = opening.lines().chain(docs.contents.iter().flat_map(|text| text.lines()));
    lines.map(|line| format!("// {line}\n")).collect()
}
