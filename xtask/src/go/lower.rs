//! Generates the Go methods that write each type into a zeroed buffer, and place its strings and lists in the
//! instance's memory.

use std::collections::BTreeMap;

use super::exports::argument_layout;
use super::layout::Layout;
use super::model::{Interface, Shape, Type, exported, unexported};

pub fn generate(interface: &Interface) -> String {
    let mut methods = BTreeMap::new();
    for function in &interface.functions {
        function
            .params
            .iter()
            .for_each(|param| add(&param.ty, argument_layout(function), &mut methods));
    }
    methods.into_values().collect()
}

/// Returns the Go statement that writes `*pointer` at `offset` of `b`.
pub fn lower(ty: &Type, layout: Layout, offset: usize, pointer: &str) -> String {
    let buffer = if offset == 0 { "b".into() } else { format!("b[{offset}:]") };
    format!("in.{}({buffer}, {pointer})\n", method(ty, layout))
}

fn method(ty: &Type, layout: Layout) -> String {
    // A number is the same in both layouts, since the buffer is zeroed and little-endian.
    let is_number = matches!(ty, Type::Bool | Type::U32 | Type::U64 | Type::S64);
    format!(
        "{}{}",
        if layout == Layout::Flat && !is_number { "flatten" } else { "lower" },
        ty.mangled()
    )
}

fn add(ty: &Type, layout: Layout, methods: &mut BTreeMap<String, String>) {
    let mut inner = |ty: &Type, layout, offset, pointer: &str| {
        add(ty, layout, methods);
        lower(ty, layout, offset, pointer)
    };
    let span = |placed: &str| format!("{placed}.put(b, {})\n", layout.extent(&Type::U32).size);
    let body = match ty {
        Type::Bool | Type::U32 | Type::U64 | Type::S64 => return,
        Type::String => span("in.placeString(*v)"),
        Type::Bytes => span("in.place(*v, 1)"),
        Type::List(item) => {
            add(item, Layout::Memory, methods);
            let extent = Layout::Memory.extent(item);
            span(&format!(
                "placeList(in, *v, {}, {}, (*instance).{})",
                extent.size,
                extent.align,
                method(item, Layout::Memory)
            ))
        }
        Type::Option(value) => format!(
            "if *v != nil {{\nb[0] = 1\n{}}}\n",
            inner(value, layout, layout.variant([&**value]).0, "*v")
        ),
        Type::Named(named) => match &named.shape {
            Shape::Enum(_) => format!("b[0] = enumTag({}Cases[:], *v)\n", unexported(&named.name)),
            Shape::Record(fields) => {
                let offsets = layout.record(fields.iter().map(|field| &field.ty)).0;
                fields
                    .iter()
                    .zip(offsets)
                    .map(|(field, offset)| {
                        inner(&field.ty, layout, offset, &format!("&v.{}", exported(&field.name)))
                    })
                    .collect()
            }
            Shape::Variant(cases) => {
                let offset = layout.variant(cases.iter().flat_map(|case| &case.ty)).0;
                let mut tests = String::new();
                let mut arms = String::new();
                for (tag, case) in cases.iter().enumerate() {
                    let field = format!("v.{}", exported(&case.name));
                    tests +=
                        &format!(", {field}{}", if case.ty.is_some() { " != nil" } else { "" });
                    if let Some(payload) = &case.ty {
                        arms += &format!("case {tag}:\n{}", inner(payload, layout, offset, &field));
                    }
                }
                format!("b[0] = variantTag({:?}{tests})\nswitch b[0] {{\n{arms}}}\n", ty.go())
            }
        },
    };
    let name = method(ty, layout);
    methods.insert(
        name.clone(),
        format!("func (in *instance) {name}(b []byte, v *{}) {{\n{body}}}\n\n", ty.go()),
    );
}
