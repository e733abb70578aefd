//! YAML to a tree that keeps each scalar's text and place.

mod kubectl;

use std::collections::HashMap;
use std::ops::Range;
use std::rc::Rc;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use indexmap::IndexMap;
use serde_saphyr::granit_parser::{self as parser, Event, ScalarStyle};

pub use self::kubectl::{Parsed, parse_as_kubectl};
use super::{Diagnostic, File, Span, Text, scalar};

const MAX_DEPTH: usize = 100;
const MAX_VALUES: usize = 500_000;
const MAX_EXPANDED_MIB: usize = 32;

#[derive(Clone, Debug)]
pub struct Node {
    pub span: Span,
    pub content: Content,
}

#[derive(Clone, Debug)]
pub enum Content {
    /// `plain` is false if quotes, a block or a tag make it text.
    Scalar {
        value: Rc<str>,
        plain: bool,
    },
    List(Rc<[Node]>),
    Map(Rc<[(Text, Node)]>),
}

impl Node {
    pub fn is_null(&self) -> bool {
        matches!(&self.content, Content::Scalar { value, plain: true } if scalar::is_null(value))
    }

    pub fn get(&self, key: &str) -> Option<&Node> {
        let Content::Map(entries) = &self.content else {
            return None;
        };
        entries
            .iter()
            .find(|(name, _)| &*name.value == key)
            .map(|(_, node)| node)
    }

    pub fn is_map(&self) -> bool {
        matches!(self.content, Content::Map(_))
    }

    pub fn is_list(&self) -> bool {
        matches!(self.content, Content::List(_))
    }

    pub fn text(&self) -> Result<Text, Diagnostic> {
        match &self.content {
            Content::Scalar { value, .. } if !self.span.source().is_empty() || value.len() > 1 => {
                Ok(Text {
                    value: value.clone(),
                    span: self.span.clone(),
                })
            }
            _ => Err(self.unexpected("a value")),
        }
    }

    /// The items of a list. A key with nothing after it is an empty one.
    pub fn items(&self) -> Result<&[Node], Diagnostic> {
        match &self.content {
            Content::List(items) => Ok(items),
            _ if self.is_null() => Ok(&[]),
            _ => Err(self.unexpected("a list").help("start each item with `- `")),
        }
    }

    /// The entries of a map. A key with nothing after it is an empty one.
    pub fn entries(&self) -> Result<&[(Text, Node)], Diagnostic> {
        match &self.content {
            Content::Map(entries) => Ok(entries),
            _ if self.is_null() => Ok(&[]),
            _ => Err(self
                .unexpected("a map")
                .help("write `key: value`, with a space")),
        }
    }

    pub fn unexpected(&self, wanted: &str) -> Diagnostic {
        let found = match &self.content {
            Content::Scalar { .. } if self.is_null() => "nothing",
            Content::Scalar { .. } => "a single value",
            Content::List(_) => "a list",
            Content::Map(_) => "a map",
        };
        Diagnostic::at(&self.span, format!("expected {wanted}, found {found}"))
    }
}

/// The one document of a file.
pub fn parse_file(file: &Rc<File>) -> Result<Node, Diagnostic> {
    match &parse(&file.text, &|range| file.span(range))?[..] {
        [] => Err(Diagnostic::new(format!(
            "`{}` is empty",
            file.path.display()
        ))),
        [document] => Ok(document.clone()),
        [_, second, ..] => Err(Diagnostic::at(
            &second.span,
            "expected only one YAML document",
        )),
    }
}

/// The documents of `text`, without the empty ones. `locate` finds a range of it in its source.
pub fn parse(text: &str, locate: &dyn Fn(Range<usize>) -> Span) -> Result<Vec<Node>, Diagnostic> {
    Builder::new(text, locate, Dialect::Strict).documents()
}

#[derive(Clone, Copy, PartialEq)]
enum Dialect {
    /// What is likely a slip is an error.
    Strict,
    /// A later key, or a later `<<`, replaces an earlier one, and an unknown tag is ignored.
    Kubectl,
}

/// How large the tree is with its aliases written out.
#[derive(Clone, Copy, Default)]
struct Size {
    values: usize,
    bytes: usize,
    depth: usize,
}

struct Builder<'a> {
    text: &'a str,
    events: parser::Parser<'a, parser::StrInput<'a>>,
    locate: &'a dyn Fn(Range<usize>) -> Span,
    anchors: HashMap<usize, (Node, Size)>,
    size: Size,
    dialect: Dialect,
    warnings: Vec<Diagnostic>,
    /// What the parser stopped at, and its offset.
    syntax_error: Option<(parser::ErrorKind, usize)>,
}

impl<'a> Builder<'a> {
    fn new(text: &'a str, locate: &'a dyn Fn(Range<usize>) -> Span, dialect: Dialect) -> Self {
        // The parser has a limit on the comments that it holds, which a commented-out block passes.
        let mut options = parser::Options::default();
        options.set_emit_comments(false);
        Builder {
            text,
            events: parser::Parser::new_from_str_with_options(text, options),
            locate,
            anchors: HashMap::new(),
            size: Size::default(),
            dialect,
            warnings: Vec::new(),
            syntax_error: None,
        }
    }

    fn documents(&mut self) -> Result<Vec<Node>, Diagnostic> {
        let mut documents = Vec::new();
        loop {
            match self.next()? {
                (Event::StreamEnd { .. }, _) => return Ok(documents),
                (event, span) if event.is_node() => {
                    documents.extend(Some(self.node(event, span, 0)?).filter(|n| !n.is_null()));
                }
                _ => {}
            }
        }
    }

    fn next(&mut self) -> Result<(Event<'a>, Span), Diagnostic> {
        let offset = |marker: &parser::Marker| marker.byte_offset().unwrap_or(marker.index());
        match self.events.next_event() {
            Some(Ok((event, at))) => Ok((event, (self.locate)(offset(&at.start)..offset(&at.end)))),
            Some(Err(error)) => {
                let at = offset(error.marker());
                self.syntax_error = Some((error.kind().clone(), at));
                // The line as YAML saw it: in a manifest file, its `{{ }}` are gone by now.
                let before = &self.text[..self.text.floor_char_boundary(at)];
                let line = self.text[before.rfind('\n').map_or(0, |at| at + 1)..]
                    .lines()
                    .next();
                Err(syntax_error(
                    &(self.locate)(at..at + 1),
                    line.unwrap_or(""),
                    &error.info(),
                ))
            }
            None => Err(Diagnostic::malformed(
                &(self.locate)(0..0),
                "the YAML ends too early",
            )),
        }
    }

    fn node(&mut self, event: Event<'a>, span: Span, depth: usize) -> Result<Node, Diagnostic> {
        let (anchor, before) = (event.anchor_id(), self.size);
        self.size.depth = 0;
        self.grow(
            Size {
                values: 1,
                bytes: 0,
                depth,
            },
            &span,
        )?;
        if self.dialect == Dialect::Strict && event.tag().is_some_and(|tag| tag.is_custom()) {
            let error = Diagnostic::malformed(&span, "YAML takes a leading `!` for a tag");
            return Err(error.help("write `not` in an expression, or put text in quotes"));
        }
        let content = match event {
            Event::Scalar {
                value, style, tag, ..
            } => {
                self.grow(
                    Size {
                        values: 0,
                        bytes: value.len(),
                        depth,
                    },
                    &span,
                )?;
                let is_plain = matches!(style, ScalarStyle::Plain { .. });
                self.scalar(&value, is_plain, tag.as_deref(), &span)?
            }
            Event::SequenceStart { .. } => self.list(depth)?,
            Event::MappingStart { .. } => self.map(&span, depth)?,
            other => {
                let target = other
                    .alias_id()
                    .and_then(|id| self.anchors.get(&id))
                    .cloned();
                let (node, size) =
                    target.ok_or_else(|| Diagnostic::at(&span, "this alias refers to itself"))?;
                self.grow(
                    Size {
                        depth: depth + size.depth,
                        ..size
                    },
                    &span,
                )?;
                self.size.depth = self.size.depth.max(before.depth);
                return Ok(node);
            }
        };
        let node = Node { span, content };
        if let Some(anchor) = anchor {
            let size = Size {
                values: self.size.values - before.values,
                bytes: self.size.bytes - before.bytes,
                depth: self.size.depth - depth,
            };
            self.anchors.insert(anchor, (node.clone(), size));
        }
        self.size.depth = self.size.depth.max(before.depth);
        Ok(node)
    }

    fn scalar(
        &self,
        value: &str,
        is_plain: bool,
        tag: Option<&parser::Tag>,
        span: &Span,
    ) -> Result<Content, Diagnostic> {
        let is = |name: &str| tag.is_some_and(|tag| tag.is_yaml_core_schema_tag(name));
        let (value, plain) = match tag {
            _ if self.dialect == Dialect::Strict => (value.into(), is_plain && !is("str")),
            None if value == kubectl::DASH && span.source() == "-" => ("-".into(), false),
            None => (value.into(), is_plain),
            Some(tag)
                if tag.suffix_in_namespace("tag:yaml.org,2002:").as_deref() == Some("binary") =>
            {
                let bytes = BASE64_STANDARD.decode(String::from_iter(value.split_whitespace()));
                let bytes = bytes
                    .map_err(|_| Diagnostic::at(span, "this `!!binary` value is not base64"))?;
                (String::from_utf8_lossy(&bytes).into(), false)
            }
            Some(_) => (
                value.into(),
                ["int", "float", "bool", "null"].into_iter().any(is),
            ),
        };
        Ok(Content::Scalar { value, plain })
    }

    fn grow(&mut self, by: Size, span: &Span) -> Result<(), Diagnostic> {
        self.size.values += by.values;
        self.size.bytes += by.bytes;
        self.size.depth = self.size.depth.max(by.depth);
        let limit = if self.size.depth > MAX_DEPTH {
            format!("{MAX_DEPTH} levels of nesting")
        } else if self.size.values > MAX_VALUES {
            format!("{MAX_VALUES} values, with aliases written out")
        } else if self.size.bytes > MAX_EXPANDED_MIB << 20 {
            format!("{MAX_EXPANDED_MIB} MiB, with aliases written out")
        } else {
            return Ok(());
        };
        Err(Diagnostic::over_limit(
            span,
            format!("the YAML is over the limit of {limit}"),
        ))
    }

    fn list(&mut self, depth: usize) -> Result<Content, Diagnostic> {
        let mut items = Vec::new();
        loop {
            match self.next()? {
                (Event::SequenceEnd { .. }, _) => return Ok(Content::List(items.into())),
                (event, span) => items.push(self.node(event, span, depth + 1)?),
            }
        }
    }

    fn map(&mut self, start: &Span, depth: usize) -> Result<Content, Diagnostic> {
        let (mut entries, mut merged) = (IndexMap::new(), IndexMap::new());
        loop {
            let key = match self.next()? {
                (Event::MappingEnd { .. }, _) => break,
                (event, span) => self.node(event, span, depth + 1)?,
            };
            let Content::Scalar { value: name, plain } = key.content else {
                return Err(syntax_error(start, start.line(), "a key must be text"));
            };
            let (event, span) = self.next()?;
            let value = self.node(event, span, depth + 1)?;
            if plain && &*name == "<<" {
                let maps = if value.is_list() {
                    value.items()?
                } else {
                    std::slice::from_ref(&value)
                };
                let mut brought = IndexMap::new();
                for map in maps {
                    for entry in map.entries()? {
                        brought
                            .entry(entry.0.value.clone())
                            .or_insert_with(|| entry.clone());
                    }
                }
                for (name, entry) in brought {
                    if self.dialect == Dialect::Kubectl {
                        entries.swap_remove(&name);
                        merged.insert(name, entry);
                    } else {
                        merged.entry(name).or_insert(entry);
                    }
                }
                continue;
            }
            if entries.contains_key(&name) {
                let repeat = Diagnostic::malformed(&key.span, format!("key `{name}` is repeated"));
                if self.dialect == Dialect::Strict {
                    return Err(repeat.help("remove one, or start a new list item with `- `"));
                }
                self.warnings
                    .push(repeat.help("the last one wins, as with kubectl").warning());
            }
            let span = key.span;
            entries.insert(name.clone(), (Text { value: name, span }, value));
        }
        for (name, entry) in merged {
            entries.entry(name).or_insert(entry);
        }
        Ok(Content::Map(entries.into_values().collect()))
    }
}

/// YAML's own complaint, with the likely cause where the line shows one.
fn syntax_error(span: &Span, line: &str, complaint: &str) -> Diagnostic {
    let error = Diagnostic::malformed(span, format!("invalid YAML: {complaint}"));

    let indent = &line[..line.len() - line.trim_start().len()];
    let entry = line.trim_start().trim_start_matches("- ");
    let value = entry
        .split_once(": ")
        .map_or(entry, |(_, value)| value.trim_start());
    if complaint.contains("recursion limit") {
        Diagnostic::over_limit(
            span,
            format!("the YAML is over the limit of {MAX_DEPTH} levels of nesting"),
        )
    } else if complaint.contains("limit") {
        error
    } else if complaint.contains("found a tab") {
        error.help("indent with spaces; this line or the next has a tab")
    } else if let Some(at) = span.file.text[..span.end].rfind(":\u{a0}") {
        Diagnostic::malformed(
            &span.file.span(at + 1..at + 2),
            "invalid YAML: this is a no-break space",
        )
        .help("type a plain space in its place")
    } else if line.starts_with("```") {
        error.help("remove the Markdown fence around the file")
    } else if indent.contains(|c| c != ' ') {
        error.help("indent with plain spaces; this line has a tab or another kind of space")
    } else if [": {{", "- {{", "[{{", ", {{"]
        .iter()
        .any(|start| line.contains(start))
    {
        Diagnostic::at(span, "a value that starts with `{{` needs quotes")
            .help("write it as \"{{ ... }}\"; in an expression, drop the braces instead")
    } else if value.starts_with(['"', '\'', '[', '*', '%']) || value.contains(": ") {
        error.help(
            "YAML splits a value that starts with a quote or `[`, or holds `: `; \
             put all of it in single quotes, or below `>-` on a line of its own",
        )
    } else {
        error.help("check the indentation, and that each key has `: ` after it")
    }
}
