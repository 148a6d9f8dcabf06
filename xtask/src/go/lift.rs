//! Generates the Go methods that read each type out of an instance's memory.

use std::collections::BTreeMap;

use super::layout::Layout::Memory;
use super::model::{Interface, Shape, Type, exported, unexported};

pub fn generate(interface: &Interface) -> String {
    let mut types = BTreeMap::new();
    interface
        .functions
        .iter()
        .flat_map(|function| function.ok.iter().chain(&function.error))
        .for_each(|ty| ty.gather(&mut types));
    types
        .iter()
        .map(|(name, ty)| {
            format!("func (m memory) lift{name}(at uint32) {} {{\n{}}}\n\n", ty.go(), body(ty))
        })
        .collect()
}

/// Returns the Go expression that reads a value at `offset` from `at`.
pub fn lift(ty: &Type, offset: usize) -> String {
    format!(
        "m.lift{}(at{})",
        ty.mangled(),
        if offset == 0 { String::new() } else { format!(" + {offset}") }
    )
}

fn body(ty: &Type) -> String {
    let named = match ty {
        Type::List(item) => {
            return format!(
                "return liftList(m, at, {}, memory.lift{})\n",
                Memory.extent(item).size,
                item.mangled()
            );
        }
        Type::Option(value) => {
            let value = lift(value, Memory.variant([&**value]).0);
            return format!("if !m.liftBool(at) {{\nreturn nil\n}}\nreturn pointer({value})\n");
        }
        Type::Named(named) => named,
        _ => unreachable!("memory.go lifts scalars"),
    };
    match &named.shape {
        Shape::Enum(_) => format!("return {}Cases[m[at]]\n", unexported(&named.name)),
        Shape::Record(fields) => {
            let offsets = Memory.record(fields.iter().map(|field| &field.ty)).0;
            let fields = fields.iter().zip(offsets).map(|(field, offset)| {
                format!("{}: {},\n", exported(&field.name), lift(&field.ty, offset))
            });
            format!("return {}{{\n{}}}\n", ty.go(), String::from_iter(fields))
        }
        Shape::Variant(cases) => {
            let offset = Memory.variant(cases.iter().flat_map(|case| &case.ty)).0;
            let cases = cases.iter().enumerate().map(|(tag, case)| {
                let value = case
                    .ty
                    .as_ref()
                    .map_or("true".into(), |payload| format!("pointer({})", lift(payload, offset)));
                format!("case {tag}:\nreturn {}{{{}: {value}}}\n", ty.go(), exported(&case.name))
            });
            format!("switch m[at] {{\n{}}}\npanic(errBadTag)\n", String::from_iter(cases))
        }
    }
}
