//! Writes JUnit XML that follows Jenkins's schema, with one suite for each file.

use std::io;

use celln_authz::Escaped;
use quick_xml::Writer;
use quick_xml::events::{BytesDecl, BytesText, Event};

pub struct JunitCase {
    pub file: String,
    pub name: String,
    /// The failure's one-line message and its full text. Both are escaped for a terminal, which leaves only characters
    /// that XML allows.
    pub failure: Option<(String, String)>,
}

pub fn report(cases: &[JunitCase]) -> io::Result<Vec<u8>> {
    let mut writer = Writer::new_with_indent(Vec::new(), b' ', 2);
    writer.write_event(Event::Decl(BytesDecl::new("1.0", Some("UTF-8"), None)))?;
    group(&mut writer, "testsuites", "celln-authz", cases, |writer| {
        cases.chunk_by(|one, next| one.file == next.file).try_for_each(|cases| {
            let Some(first) = cases.first() else { return Ok(()) };
            group(writer, "testsuite", &first.file, cases, |writer| {
                cases.iter().try_for_each(|tested| case(writer, tested))
            })
        })
    })?;
    writer.get_mut().push(b'\n');
    Ok(writer.into_inner())
}

fn group(
    writer: &mut Writer<Vec<u8>>,
    tag: &str,
    name: &str,
    cases: &[JunitCase],
    content: impl FnOnce(&mut Writer<Vec<u8>>) -> io::Result<()>,
) -> io::Result<()> {
    let failures = cases.iter().filter(|case| case.failure.is_some()).count();
    let [name, tests, failures] =
        [Escaped(name).to_string(), cases.len().to_string(), failures.to_string()];
    writer
        .create_element(tag)
        .with_attributes([
            ("name", &*name),
            ("tests", &tests),
            ("failures", &failures),
            ("errors", "0"),
        ])
        .write_inner_content(content)
        .map(drop)
}

fn case(
    writer: &mut Writer<Vec<u8>>,
    JunitCase { file, name, failure }: &JunitCase,
) -> io::Result<()> {
    let [file, name] = [file, name].map(|text| Escaped(text).to_string());
    let element =
        writer.create_element("testcase").with_attributes([("classname", &*file), ("name", &name)]);
    let Some((message, text)) = failure else { return element.write_empty().map(drop) };
    element
        .write_inner_content(|writer| {
            writer
                .create_element("failure")
                .with_attribute(("message", &**message))
                .write_text_content(BytesText::new(text))
                .map(drop)
        })
        .map(drop)
}
