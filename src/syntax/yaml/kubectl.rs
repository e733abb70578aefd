//! Files that other tools write, and that kubectl reads with its laxer YAML 1.1 parser.

use std::borrow::Cow;
use std::ops::Range;

use serde_saphyr::granit_parser::ErrorKind;

use super::{Builder, Dialect, Node, Size};
use crate::syntax::{Diagnostic, Span};

/// Each takes another pass over the text.
const MAX_REPAIRS: usize = 64;
/// Stands in for a lone `-` in brackets, as in `[apply, -f, -]`, while the text is parsed.
pub(super) const DASH: &str = "_";

/// Documents, and what a scenario would have been refused for.
#[derive(Default)]
pub struct Parsed {
    pub documents: Vec<Node>,
    pub warnings: Vec<Diagnostic>,
}

/// Like [`super::parse`], and takes what kubectl takes.
pub fn parse_as_kubectl(
    text: &str,
    locate: &dyn Fn(Range<usize>) -> Span,
) -> Result<Parsed, Diagnostic> {
    let (mut parsed, mut size) = (Parsed::default(), Size::default());
    for part in json_stream(text).unwrap_or_else(|| vec![0..text.len(); 1]) {
        let locate = |range: Range<usize>| locate(part.start + range.start..part.start + range.end);
        let mut text = Cow::from(&text[part.clone()]);
        for repairs in 0.. {
            let mut builder = Builder::new(&text, &locate, Dialect::Kubectl);
            builder.size = size;
            let error = match builder.documents() {
                Ok(documents) => {
                    parsed.documents.extend(documents);
                    parsed.warnings.extend(builder.warnings);
                    size = builder.size;
                    break;
                }
                Err(error) => error,
            };
            let mistake = builder.syntax_error.filter(|_| repairs < MAX_REPAIRS);
            let repaired = mistake.and_then(|(kind, at)| repair(&text, &kind, at));
            text = repaired.ok_or(error)?.into();
        }
    }
    Ok(parsed)
}

/// Rewrites what only YAML 1.2 forbids. The length stays the same, so that every span still holds.
fn repair(text: &str, kind: &ErrorKind, at: usize) -> Option<String> {
    let (before, rest) = text.split_at_checked(at)?;
    let stand_in = match kind {
        ErrorKind::CommentNotSeparated => " ".repeat(rest.lines().next()?.len()),
        ErrorKind::PlainScalarStartsWithDashFlowIndicator => DASH.into(),
        // Files that Windows saved have been joined.
        ErrorKind::BomInsideDocument if before.ends_with('\n') => {
            "\n".repeat('\u{feff}'.len_utf8())
        }
        _ => return None,
    };
    Some([before, &stand_in, rest.get(stand_in.len()..)?].concat())
}

/// Where each object is, if the text is JSON objects one after another, as `jq` prints them.
fn json_stream(text: &str) -> Option<Vec<Range<usize>>> {
    text.trim_start().strip_prefix('{')?;
    let mut objects = serde_json::Deserializer::from_str(text).into_iter::<serde::de::IgnoredAny>();
    let (mut parts, mut start) = (Vec::new(), 0);
    while let Some(object) = objects.next() {
        object.ok()?;
        parts.push(start..objects.byte_offset());
        start = objects.byte_offset();
    }
    Some(parts)
}
