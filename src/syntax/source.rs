//! Source files, and places in them.

use std::fmt;
use std::io::{self, Read};
use std::ops::Range;
use std::path::{Component, Path, PathBuf};
use std::rc::Rc;

const MAX_FILE_MIB: u64 = 8;

pub struct File {
    pub path: PathBuf,
    pub text: String,
}

impl File {
    pub fn new(path: impl Into<PathBuf>, text: impl Into<String>) -> Rc<File> {
        Rc::new(File {
            path: path.into(),
            text: text.into(),
        })
    }

    /// Reads UTF-8, or whatever a byte order mark announces.
    pub fn read(path: &Path) -> io::Result<Rc<File>> {
        let limit = MAX_FILE_MIB << 20;
        let mut bytes = Vec::new();
        std::fs::File::open(path)?
            .take(limit + 1)
            .read_to_end(&mut bytes)?;
        if bytes.len() as u64 > limit {
            return Err(io::Error::new(
                io::ErrorKind::FileTooLarge,
                format!("it is over the limit of {MAX_FILE_MIB} MiB"),
            ));
        }
        let (text, _, malformed) = encoding_rs::UTF_8.decode(&bytes);
        if malformed || text.contains('\0') {
            let line = text
                .split(['\u{fffd}', '\0'])
                .next()
                .unwrap_or("")
                .split('\n')
                .count();
            return Err(io::Error::other(format!(
                "line {line} is not UTF-8; save it as UTF-8"
            )));
        }
        Ok(File::new(
            path,
            text.replace("\r\n", "\n").replace('\r', "\n"),
        ))
    }

    /// Whether a folder's entry is a YAML or JSON file, rather than an editor's hidden one.
    pub fn is_yaml(path: &Path) -> bool {
        let name = path
            .file_name()
            .unwrap_or_default()
            .to_string_lossy()
            .to_lowercase();
        !name.starts_with('.')
            && [".yaml", ".yml", ".json"]
                .iter()
                .any(|end| name.ends_with(end))
            && path.is_file()
    }

    /// A path written in this file, which is relative to the file's folder.
    pub fn sibling(&self, written: &str) -> PathBuf {
        let mut path = self.path.parent().unwrap_or(Path::new("")).to_owned();
        for part in Path::new(written).components() {
            let is_real_folder = path.file_name().is_some() && !path.is_symlink();
            match part {
                Component::CurDir => {}
                Component::ParentDir if is_real_folder => drop(path.pop()),
                part => path.push(part),
            }
        }
        path
    }

    pub fn span(self: &Rc<Self>, range: Range<usize>) -> Span {
        let start = self.text.floor_char_boundary(range.start);
        let end = self.text.ceil_char_boundary(range.end).max(start);
        Span {
            file: self.clone(),
            start,
            end,
        }
    }

    pub fn whole(self: &Rc<Self>) -> Text {
        Text {
            value: self.text.as_str().into(),
            span: self.span(0..self.text.len()),
        }
    }
}

#[derive(Clone)]
pub struct Span {
    pub file: Rc<File>,
    pub start: usize,
    pub end: usize,
}

impl Span {
    pub fn source(&self) -> &str {
        &self.file.text[self.start..self.end]
    }

    /// Whether `key:` is on this span's line, or on one that the line is indented under.
    pub fn is_under(&self, key: &str) -> bool {
        let has_key = |line: &str| {
            line.match_indices(key).any(|(at, _)| {
                !line[..at].ends_with(|c: char| c.is_alphanumeric() || c == '_')
                    && line[at + key.len()..]
                        .trim_start_matches(['"', '\'', ' '])
                        .starts_with(':')
            })
        };
        let indent = |line: &str| line.len() - line.trim_start_matches([' ', '-']).len();
        let before = self.file.text[..self.start].rsplit('\n').skip(1);
        let mut depth = usize::MAX;
        [self.line()]
            .into_iter()
            .chain(before.filter(|line| {
                !line.trim().is_empty() && !line.trim_start().starts_with(['#', '{'])
            }))
            .any(|line| {
                let is_outer = indent(line) < depth;
                // A line that a tab indents belongs to whatever is above it.
                if !line.trim_start_matches(' ').starts_with('\t') {
                    depth = depth.min(indent(line));
                }
                is_outer && has_key(line)
            })
    }

    /// The whole line on which this span starts.
    pub fn line(&self) -> &str {
        let from = self.file.text[..self.start]
            .rfind('\n')
            .map_or(0, |at| at + 1);
        self.file.text[from..].lines().next().unwrap_or("")
    }
}

impl fmt::Display for Span {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let before = &self.file.text[..self.start];
        let line = before.matches('\n').count() + 1;
        let column = before.chars().rev().take_while(|&c| c != '\n').count() + 1;
        write!(f, "{}:{line}:{column}", self.file.path.display())
    }
}

impl fmt::Debug for Span {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}@{}", self.file.path.display(), self.start)
    }
}

/// A piece of text, and where it was written.
#[derive(Clone, Debug)]
pub struct Text {
    pub value: Rc<str>,
    pub span: Span,
}

impl Text {
    /// Where a range of the value was written. YAML's quotes, escapes and folding make the two
    /// differ, so the value is aligned with its source character by character.
    pub fn span_of(&self, range: Range<usize>) -> Span {
        let source = self.span.source();
        let locate = |offset: usize| {
            if source.len() == self.value.len() {
                return offset;
            }
            let mut rest = source
                .char_indices()
                .skip(usize::from(source.starts_with(['"', '\''])));
            for (at, wanted) in self
                .value
                .char_indices()
                .filter(|(_, c)| !c.is_whitespace())
            {
                match rest.find(|&(_, c)| c == wanted) {
                    Some((found, _)) if at >= offset => return found,
                    Some(_) => {}
                    None => break,
                }
            }
            source.trim_end().trim_end_matches(['"', '\'']).len()
        };
        let last = self
            .value
            .floor_char_boundary(range.end.saturating_sub(1).max(range.start));
        let end = (locate(last) + 1).min(source.len());
        self.span
            .file
            .span(self.span.start + locate(range.start)..self.span.start + end)
    }
}
