//! Renders a message together with the source lines that it is about.

use annotate_snippets::{AnnotationKind, Element, Group, Level, Origin, Renderer, Snippet};
use celln_authz::Escaped;
use celln_authz_manifests::{Excerpt, InputError, Position};

/// A message about some source lines. Its message, labels and help must already be escaped.
pub struct Diagnostic<'a> {
    pub level: Level<'static>,
    pub code: Option<&'a str>,
    pub message: &'a str,
    /// Each position with its label. The first position is the one to edit.
    pub places: Vec<(&'a Position, &'a str)>,
    pub help: &'a str,
}

impl Diagnostic<'_> {
    pub fn render(&self) -> String {
        let title = self.level.clone().primary_title(self.message);
        let title = if let Some(code) = self.code { title.id(code) } else { title };
        let places = self.places.iter().enumerate().map(|(index, (position, label))| {
            place(
                position,
                label,
                if index == 0 { AnnotationKind::Primary } else { AnnotationKind::Context },
            )
        });
        let group =
            Group::with_title(title).elements(places).element(Level::HELP.message(self.help));
        Renderer::styled().render(&[group])
    }
}

impl<'a> From<&'a InputError> for Diagnostic<'a> {
    fn from(input_error: &'a InputError) -> Self {
        let places =
            input_error.places.iter().map(|(position, label)| (position, *label)).collect();
        Self {
            level: Level::ERROR,
            code: None,
            message: &input_error.message,
            places,
            help: &input_error.help,
        }
    }
}

fn place<'a>(position: &Position, label: &'a str, kind: AnnotationKind) -> Element<'a> {
    let file = Escaped(&position.file).to_string();
    // The renderer works the column out from the text, so it needs the line from its start.
    let is_whole = |excerpt: &&Excerpt| excerpt.before.chars().count() + 1 == position.column;
    let Some(Excerpt { before, marked, after }) = position.excerpt.as_ref().filter(is_whole) else {
        return Origin::path(file).line(position.line).char_column(position.column).into();
    };
    let [before, marked, after] =
        [before, marked, after].map(|part| Escaped(&part.replace('\t', " ")).to_string());
    let annotation = kind
        .span(before.len()..before.len() + marked.len())
        .label((!label.is_empty()).then_some(label));
    Snippet::source(format!("{before}{marked}{after}"))
        .path(file)
        .line_start(position.line)
        .annotation(annotation)
        .into()
}
