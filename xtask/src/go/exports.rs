//! Generates a method of Go's `Component` for each function of the interface.

use anyhow::{Context, Result, ensure};

use super::layout::Layout;
use super::lift::lift;
use super::lower::lower;
use super::model::{Function, Interface, Type, comment, exported, unexported};

/// The most arguments that the canonical ABI passes directly. Any more go through memory.
const MAX_FLAT_ARGUMENTS: usize = 16;
/// The functions whose generated methods stay unexported, because a hand-written Go method wraps each.
const WRAPPED: [&str; 4] = ["verify", "set-caching", "resolve", "interface-digest"];
/// The size limit of each document argument, by the argument's name. A document is cut to one byte past its limit.
const LIMITS: [(&str, &str); 5] = [
    ("credential", "MaxCredentialBytes"),
    ("decision", "MaxDocumentBytes"),
    ("json", "MaxDocumentBytes"),
    ("keys", "MaxKeySetBytes"),
    ("start", "MaxDocumentBytes"),
];

pub fn generate(interface: &Interface) -> Result<String> {
    let names = interface
        .functions
        .iter()
        .map(|function| format!("\"{}#{}\",\n", interface.name, function.name));
    let methods =
        interface.functions.iter().enumerate().map(|(index, function)| method(index, function));
    Ok(format!(
        "import \"context\"\n\nconst generatedFrom = {:?}\n\nvar exportNames = [...]string{{\n{}}}\n\n{}",
        celln_authz_rules::INTERFACE_DIGEST,
        String::from_iter(names),
        methods.collect::<Result<String>>()?,
    ))
}

pub fn argument_layout(function: &Function) -> Layout {
    let flat = Layout::Flat.record(function.params.iter().map(|param| &param.ty)).1;
    if flat.size <= 8 * MAX_FLAT_ARGUMENTS { Layout::Flat } else { Layout::Memory }
}

fn method(index: usize, function: &Function) -> Result<String> {
    let (name, docs) = match &*function.name {
        name if WRAPPED.contains(&name) => (unexported(name), String::new()),
        name => (
            exported(name),
            comment(&format!("{} calls `{name}`.", exported(name)), &function.docs),
        ),
    };
    let layout = argument_layout(function);
    let (offsets, extent) = layout.record(function.params.iter().map(|param| &param.ty));
    let mut params = String::new();
    let mut clips = String::new();
    let mut lowers = String::new();
    for (param, offset) in function.params.iter().zip(offsets) {
        // A variable named `context` would hide the package of that name.
        let variable = unexported(&param.name).replace("context", "expected");
        if param.name == "dialect" {
            // The dialect is not a parameter, because it is chosen once with `WithDialect`.
            lowers += &lower(&param.ty, layout, offset, "&c.dialect");
            continue;
        }
        params += &format!(", {variable} {}", param.ty.go());
        if let (Type::Bytes, Some((_, limit))) =
            (&param.ty, LIMITS.iter().find(|(name, _)| *name == param.name))
        {
            clips += &format!("{variable} = clip({variable}, {limit})\n");
        }
        lowers += &lower(&param.ty, layout, offset, &format!("&{variable}"));
    }
    let arguments = match layout {
        Layout::Flat => "in.pushFlat(b)".into(),
        Layout::Memory => format!("in.pushPlaced(b, {})", extent.align),
    };
    let result = function.ok.as_ref().map_or(String::new(), |ok| format!("result {}, ", ok.go()));
    Ok(format!(
        "{docs}func (c *Component) {name}(ctx context.Context{params}) ({result}err error) {{\n{clips}\
         err = c.pool.call(ctx, {index}, func(in *instance) {{\nb := make([]byte, {})\n{lowers}{arguments}\n}}, \
         func(m memory, at uint32) error {{\n{}return nil\n}})\nreturn\n}}\n\n",
        extent.size,
        lift_result(function)?,
    ))
}

fn lift_result(Function { name, ok, error, .. }: &Function) -> Result<String> {
    let Some(error) = error else {
        let ok = ok.as_ref().with_context(|| format!("{name} returns nothing"))?;
        ensure!(
            Layout::Flat.extent(ok).size > 8,
            "{name} returns a lone scalar, which is not supported"
        );
        return Ok(format!("result = {}\n", lift(ok, 0)));
    };
    let offset = Layout::Memory.variant(ok.iter().chain([error])).0;
    let assign = ok.as_ref().map_or(String::new(), |ok| format!("result = {}\n", lift(ok, offset)));
    Ok(format!("if m.liftBool(at) {{\nreturn {}.asError()\n}}\n{assign}", lift(error, offset)))
}
