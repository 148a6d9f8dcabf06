//! Generates the Go declaration of each WIT type.

use super::model::{Case, Interface, Named, Shape, capitalised, comment, exported, unexported};

pub fn generate(interface: &Interface) -> String {
    interface.types.iter().map(declaration).collect()
}

fn declaration(Named { name, docs, shape }: &Named) -> String {
    let go = exported(name);
    match shape {
        Shape::Record(fields) => {
            let fields = fields
                .iter()
                .map(|field| member(&field.name, comment("", &field.docs), &field.ty.go(), ""));
            format!(
                "{}type {go} struct {{\n{}}}\n\n",
                comment(&format!("{go} is the record `{name}`."), docs),
                String::from_iter(fields)
            )
        }
        Shape::Variant(cases) => {
            let field = |case: &Case| {
                let ty = case.ty.as_ref().map_or("bool".into(), |ty| format!("*{}", ty.go()));
                member(&case.name, comment("", &case.docs), &ty, ",omitempty")
            };
            let opening = format!("{go} is the variant `{name}`: exactly one field is set.");
            format!(
                "{}type {go} struct {{\n{}}}\n\n",
                comment(&opening, docs),
                String::from_iter(cases.iter().map(field))
            )
        }
        Shape::Enum(cases) => {
            let constant = |case: &Case| format!("{go}{}", exported(&case.name));
            let declare = |case: &Case| {
                format!(
                    "{}{} {go} = {:?}\n",
                    comment("", &case.docs),
                    constant(case),
                    spelling(name, case)
                )
            };
            format!(
                "{}type {go} string\n\n// The values of [{go}].\nconst (\n{})\n\nvar {}Cases = [...]{go}{{\n{}}}\n\n",
                comment(&format!("{go} is the enum `{name}`."), docs),
                String::from_iter(cases.iter().map(declare)),
                unexported(name),
                String::from_iter(cases.iter().map(|case| constant(case) + ",\n")),
            )
        }
    }
}

fn member(name: &str, comment: String, ty: &str, options: &str) -> String {
    let json: String = name
        .split('-')
        .enumerate()
        .map(|(index, word)| if index == 0 { word.into() } else { capitalised(word) })
        .collect();
    format!("{comment}{} {ty} `json:\"{json}{options}\"`\n", exported(name))
}

/// Returns an enum case's value in Go, which is its spelling on the wire if it has one.
fn spelling(enumeration: &str, case: &Case) -> String {
    let documented = || case.docs.contents.as_deref()?.split('`').nth(1);
    match enumeration {
        "reason" => format!("AUTH_{}", case.name.to_uppercase().replace('-', "_"))
            .replace("AUTH_MODEL_", "MODEL_"),
        "kind" => exported(&case.name),
        "operation" | "dialect" => documented().unwrap_or(&case.name).into(),
        _ => case.name.clone(),
    }
}
