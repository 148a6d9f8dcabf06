//! Builds documents from the parser's events. It expands anchors and merge keys, and reports repeated keys.

use std::borrow::Cow;
use std::collections::HashMap;

use celln_authz::Escaped;
use granit_parser::{Event, Parser, ScalarStyle, StrInput, Tag, options};
use serde::de::IgnoredAny;

use crate::node::{MapEntry, Node, Value};
use crate::source::{Source, Span};
use crate::{InputError, json, scalar};

const MAX_DEPTH: usize = 64;
/// The most that the aliases of all the files may expand to, roughly in bytes of JSON.
const MAX_ALIAS_BYTES: usize = 32 << 20;
/// The most nodes in all the files. The size limit alone would not bound memory, because a node takes about fifty
/// bytes of memory and can be written in two.
const MAX_NODES: usize = 4_000_000;
const MAX_ITEMS: usize = 1_000_000;

/// The amounts that the files parsed so far count towards the limits.
#[derive(Default)]
pub struct LimitUsage {
    alias_bytes: usize,
    nodes: usize,
}

/// Parses every document of a file, in YAML or JSON.
pub fn parse<'s>(source: &'s Source, usage: &mut LimitUsage) -> Result<Vec<Node<'s>>, InputError> {
    let mut documents = Vec::new();
    for part in parts(&source.text) {
        let options = options! {
            // This matches the YAML library inside kubectl. kubectl gives that library a line break after every line,
            // even the last, and this parser assumes the same by default.
            block_scalar_indent_at_least_one: true,
            // This option defaults to true whenever another crate in the build turns on the feature for comments.
            emit_comments: false,
        };
        let text = &source.text[part.clone()];
        let mut builder = Builder {
            source,
            offset: part.start,
            json: json::Tokens::of(text),
            events: Parser::new_from_str_with_options(text, options),
            anchors: HashMap::new(),
            usage,
            entries: Vec::new(),
            private_depth: 0,
        };
        while let Some((token, span)) = builder.next()? {
            builder.check_count(documents.len() + 1, MAX_ITEMS, "documents in one file", &span)?;
            documents.push(builder.node(token, span, 0)?.node);
        }
    }
    Ok(documents)
}

/// The start of a node, or the end of a collection. An anchor of 0 means that the node has none.
pub enum Token<'s> {
    Scalar { value: Value<'s>, is_merge_key: bool, anchor: usize },
    List { anchor: usize },
    Map { anchor: usize },
    Alias { anchor: usize },
    End,
}

impl<'s> Token<'s> {
    fn of(event: Event<'s>) -> Option<Self> {
        Some(match event {
            Event::Scalar { value, style, anchor_id, tag, .. } => Self::Scalar {
                is_merge_key: value == "<<" && matches!(style, ScalarStyle::Plain { .. }),
                value: scalar_value(value, style, tag.as_deref()),
                anchor: anchor_id,
            },
            Event::SequenceStart { anchor_id, .. } => Self::List { anchor: anchor_id },
            Event::MappingStart { anchor_id, .. } => Self::Map { anchor: anchor_id },
            Event::Alias { anchor_id, .. } => Self::Alias { anchor: anchor_id },
            Event::SequenceEnd { .. } | Event::MappingEnd { .. } => Self::End,
            _ => return None,
        })
    }
}

/// Splits a stream of JSON objects into one span for each. kubectl accepts such a stream, as `jq` prints it, but a
/// YAML parser does not. Any other text is a single span.
fn parts(text: &str) -> Vec<Span> {
    let mut parts = Vec::new();
    let mut end = 0;
    if text.trim_start().starts_with('{') {
        let mut values = serde_json::Deserializer::from_str(text).into_iter::<IgnoredAny>();
        while values.next().is_some_and(|value| value.is_ok())
            && text[values.byte_offset()..].trim_start().starts_with('{')
        {
            parts.push(end..values.byte_offset());
            end = values.byte_offset();
        }
    }
    parts.push(end..text.len());
    parts
}

/// A node, with its rough size in bytes and its depth once all its aliases are expanded.
#[derive(Clone)]
struct MeasuredNode<'s> {
    node: Node<'s>,
    bytes: usize,
    height: usize,
}

struct Builder<'s, 'b> {
    source: &'s Source,
    offset: usize,
    /// The tokens of the text if it is JSON. They are then read in place of `events`.
    json: Option<json::Tokens<'s>>,
    events: Parser<'s, StrInput<'s>>,
    anchors: HashMap<usize, MeasuredNode<'s>>,
    usage: &'b mut LimitUsage,
    /// The entries of the maps that are still open.
    entries: Vec<MapEntry<'s>>,
    /// The number of enclosing keys that may hold a Secret's data. Inside those, a line of a private value can be
    /// read as a key, so errors do not quote keys.
    private_depth: usize,
}

impl<'s> Builder<'s, '_> {
    fn next(&mut self) -> Result<Option<(Token<'s>, Span)>, InputError> {
        if let Some(json) = &mut self.json {
            let token = json.next();
            return Ok(token
                .map(|(token, span)| (token, self.offset + span.start..self.offset + span.end)));
        }
        while let Some((event, span)) = self.next_event()? {
            if let Some(token) = Token::of(event) {
                return Ok(Some((token, span)));
            }
        }
        Ok(None)
    }

    fn next_event(&mut self) -> Result<Option<(Event<'s>, Span)>, InputError> {
        let offset = self.offset;
        let at = |marker: &granit_parser::Marker| offset + marker.byte_offset().unwrap_or_default();
        match self.events.next_event().transpose() {
            Ok(event) => Ok(event.map(|(event, span)| (event, at(&span.start)..at(&span.end)))),
            Err(error) => {
                let start = at(error.marker());
                // The parser's message can quote a character of the text.
                let cause = match error.kind() {
                    granit_parser::ErrorKind::UnexpectedCharacter { .. } => {
                        "unexpected character".into()
                    }
                    _ => error.info(),
                };
                let help = match &self.source.text {
                    text if text.contains("{{") => {
                        "a Helm template must be rendered first, with `helm template`"
                    }
                    text if text.contains('\0') => "save the file as UTF-8",
                    text if text.contains("\n\t") => "indent with spaces, not tabs",
                    text if text.contains(":\u{a0}") || text.contains("\n\u{a0}") => {
                        "replace the no-break spaces, as from a web page, with plain ones"
                    }
                    text if text.trim_start().starts_with("```") => {
                        "remove the Markdown fence around it"
                    }
                    _ => "correct the syntax",
                };
                Err(self.input_error(
                    format!("not valid YAML or JSON: {}", Escaped(&cause)),
                    help,
                    &(start..start + 1),
                ))
            }
        }
    }

    /// Returns the next token inside a collection, or, as the inner `Err`, the offset at which the collection ends.
    fn child(&mut self) -> Result<Result<(Token<'s>, Span), usize>, InputError> {
        Ok(match self.next()? {
            Some((Token::End, span)) => Err(span.end),
            Some(child) => Ok(child),
            None => Err(self.source.text.len()),
        })
    }

    fn node(
        &mut self,
        token: Token<'s>,
        span: Span,
        depth: usize,
    ) -> Result<MeasuredNode<'s>, InputError> {
        self.check_depth(depth, &span)?;
        self.usage.nodes += 1;
        self.check_count(self.usage.nodes, MAX_NODES, "keys and values in all the files", &span)?;
        let (measured, anchor) = match token {
            Token::Scalar { value, anchor, .. } => {
                let bytes =
                    3 + if let Value::Text(text) = &value { text.len() } else { span.len() };
                (MeasuredNode { node: Node { value, span }, bytes, height: 0 }, anchor)
            }
            Token::List { anchor } => (self.list(span.start, depth)?, anchor),
            Token::Map { anchor } => (self.map(span.start, depth)?, anchor),
            Token::Alias { anchor } => return self.alias(anchor, span, depth),
            Token::End => {
                return Err(self.input_error(
                    "not valid YAML: a value is missing",
                    "correct the syntax",
                    &span,
                ));
            }
        };
        if anchor != 0 {
            self.anchors.insert(anchor, measured.clone());
        }
        Ok(measured)
    }

    fn alias(
        &mut self,
        anchor: usize,
        span: Span,
        depth: usize,
    ) -> Result<MeasuredNode<'s>, InputError> {
        let Some(measured) = self.anchors.get(&anchor) else {
            return Err(self.input_error(
                "this alias is inside its own anchor",
                "write the value out",
                &span,
            ));
        };
        self.check_depth(depth + measured.height, &span)?;
        self.usage.alias_bytes += measured.bytes;
        if self.usage.alias_bytes > MAX_ALIAS_BYTES {
            let message =
                format!("aliases expand to more than the limit of {} MiB", MAX_ALIAS_BYTES >> 20);
            return Err(self.input_error(message, "use fewer nested aliases", &span));
        }
        Ok(MeasuredNode { node: Node { value: measured.node.value.clone(), span }, ..*measured })
    }

    fn list(&mut self, start: usize, depth: usize) -> Result<MeasuredNode<'s>, InputError> {
        let mut items = Vec::new();
        let mut bytes = 2;
        let mut height = 0;
        let end = loop {
            match self.child()? {
                Ok((token, span)) => {
                    self.check_count(items.len() + 1, MAX_ITEMS, "items in one list", &span)?;
                    let item = self.node(token, span, depth + 1)?;
                    bytes += item.bytes;
                    height = height.max(item.height + 1);
                    items.push(item.node);
                }
                Err(end) => break end,
            }
        };
        Ok(MeasuredNode {
            node: Node { value: Value::List(items.into()), span: start..end },
            bytes,
            height,
        })
    }

    #[expect(
        clippy::indexing_slicing,
        reason = "`first` was the length of `entries`, and a nested map removes only the entries that it added."
    )]
    fn map(&mut self, start: usize, depth: usize) -> Result<MeasuredNode<'s>, InputError> {
        let first = self.entries.len();
        let mut bytes = 2;
        let mut height = 0;
        let mut merge = None;
        let end = loop {
            let (token, key_span) = match self.child()? {
                Ok(child) => child,
                Err(end) => break end,
            };
            self.check_count(self.entries.len() + 1, MAX_ITEMS, "keys in one map", &key_span)?;
            let is_merge = matches!(token, Token::Scalar { is_merge_key: true, .. });
            let (key, is_respelt) = self.key(token, &key_span)?;
            let Ok((token, span)) = self.child()? else { break key_span.end };
            let is_private = usize::from(matches!(&*key, "data" | "stringData" | "annotations"));
            self.private_depth += is_private;
            let value = self.node(token, span, depth + 1)?;
            self.private_depth -= is_private;
            bytes += key.len() + value.bytes;
            height = height.max(value.height + 1);
            let entry = MapEntry { key, key_span, is_respelt, node: value.node };
            match (is_merge, &merge) {
                (false, _) => self.entries.push(entry),
                (true, None) => merge = Some(entry),
                (true, Some(earlier)) => return Err(self.repeated(earlier, &entry, depth)),
            }
        };
        self.entries[first..].sort_by(|left, right| left.key.cmp(&right.key));
        if let Some([earlier, later]) =
            self.entries[first..].array_windows().find(|[left, right]| left.key == right.key)
        {
            return Err(self.repeated(earlier, later, depth));
        }
        let mut node =
            Node { value: Value::Map(self.entries.drain(first..).collect()), span: start..end };
        if let Some(merge) = merge {
            node.value = self.merged(&node, &merge)?;
        }
        Ok(MeasuredNode { node, bytes, height })
    }

    fn key(&mut self, token: Token<'s>, span: &Span) -> Result<(Cow<'s, str>, bool), InputError> {
        let written = &self.source.text[span.clone()];
        match self.node(token, span.clone(), 0)?.node.value {
            Value::Text(key) => Ok((key, false)),
            Value::Bool(flag) => Ok((written.into(), flag.to_string() != written)),
            Value::Integer(number) => Ok((written.into(), number.to_string() != written)),
            Value::Null | Value::Real(_) | Value::NotJson => Ok((written.into(), true)),
            Value::List(_) | Value::Map(_) => {
                let help = "put the value in quotes; a Helm template must be rendered first, with `helm template`";
                Err(self.input_error(
                    "not valid in a manifest: a key is a list or a map",
                    help,
                    span,
                ))
            }
        }
    }

    /// Applies a `<<` merge key. The map's own keys win, and after them the earlier of the merged maps.
    fn merged(&self, own: &Node<'s>, merge: &MapEntry<'s>) -> Result<Value<'s>, InputError> {
        let maps = if let Value::List(maps) = &merge.node.value {
            maps
        } else {
            std::slice::from_ref(&merge.node)
        };
        if !maps.iter().all(Node::is_map) {
            return Err(self.input_error(
                "`<<` merges only maps",
                "give it an alias of a map, or a list of them",
                &merge.key_span,
            ));
        }
        let inherited = || maps.iter().flat_map(Node::entries);
        let is_overridden = |entry: &MapEntry<'s>| {
            let earlier =
                own.entry(&entry.key).filter(|own| own.key_span.start < merge.key_span.start);
            earlier
                .filter(|own| own.node.to_json() != entry.node.to_json())
                .map(|own| own.key_span.clone())
        };
        if let Some(span) = inherited().find_map(is_overridden) {
            let message = "this key comes before a `<<` that also sets it: YAML keeps this value, and kubectl the merged one";
            let input_error = self.input_error(message, "move `<<` to the top of the map", &span);
            return Err(
                input_error.at(self.source.cautious_position(&merge.key_span), "merged here")
            );
        }
        let mut entries: Vec<_> = own.entries().iter().chain(inherited()).cloned().collect();
        entries.sort_by(|left, right| left.key.cmp(&right.key));
        entries.dedup_by(|later, earlier| later.key == earlier.key);
        Ok(Value::Map(entries.into()))
    }

    fn check_depth(&self, depth: usize, span: &Span) -> Result<(), InputError> {
        if depth <= MAX_DEPTH {
            return Ok(());
        }
        Err(self.input_error(
            format!("nested more than the limit of {MAX_DEPTH} levels"),
            "flatten it",
            span,
        ))
    }

    fn check_count(
        &self,
        count: usize,
        max: usize,
        what: &str,
        span: &Span,
    ) -> Result<(), InputError> {
        if count <= max {
            return Ok(());
        }
        Err(self.input_error(
            format!("more than the limit of {max} {what}"),
            "give only the files that hold these kinds",
            span,
        ))
    }

    fn repeated(&self, earlier: &MapEntry<'_>, later: &MapEntry<'_>, depth: usize) -> InputError {
        let key = if self.private_depth == 0 {
            format!("the key `{}`", Escaped(&later.key))
        } else {
            "a key".into()
        };
        let help = if depth == 0 {
            "keep one; between two objects, write `---`"
        } else {
            "keep one of them"
        };
        InputError::new(format!("{key} is written twice"), help)
            .at(self.source.cautious_position(&later.key_span), "again here")
            .at(self.source.cautious_position(&earlier.key_span), "first here")
    }

    fn input_error(&self, message: impl Into<String>, help: &str, span: &Span) -> InputError {
        InputError::new(message, help).at(self.source.cautious_position(span), "")
    }
}

fn scalar_value<'s>(text: Cow<'s, str>, style: ScalarStyle, tag: Option<&Tag>) -> Value<'s> {
    match tag
        .map(|tag| tag.suffix_in_namespace("tag:yaml.org,2002:"))
        .as_ref()
        .map(Option::as_deref)
    {
        None if matches!(style, ScalarStyle::Plain { .. }) => scalar::resolve(text),
        Some(Some("null" | "bool" | "int" | "float")) => scalar::resolve(text),
        Some(Some("binary")) => Value::NotJson,
        _ => Value::Text(text),
    }
}
