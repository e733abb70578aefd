//! Reads JSON in place. Most of an object is never looked at, so skipping is what must be fast.
//!
//! It checks structure only as far as it reads: the input comes from an API server.

use std::borrow::Cow;

use serde_json::Value as Json;

use super::skip::{container_end, string_end};

/// The text of one JSON value. The default stands for an absent value.
#[derive(Clone, Copy, Default)]
pub struct Raw<'a>(pub &'a [u8]);

impl<'a> Raw<'a> {
    #[inline]
    pub fn is_absent(self) -> bool {
        self.0.is_empty() || self.0 == b"null"
    }

    /// The keys and values of an object; nothing for other values.
    pub fn members(self) -> impl Iterator<Item = (Raw<'a>, Raw<'a>)> {
        let mut cursor = Cursor::new(self.0);
        let open = cursor.eat(b'{');
        std::iter::from_fn(move || {
            let key = open.then(|| cursor.key())??;
            Some((key, cursor.value()?))
        })
    }

    /// The items of an array; nothing for other values.
    pub fn items(self) -> impl Iterator<Item = Raw<'a>> {
        let mut cursor = Cursor::new(self.0);
        let open = cursor.eat(b'[');
        std::iter::from_fn(move || {
            cursor.eat(b',');
            open.then(|| cursor.value())?
        })
    }

    pub fn get(self, key: &str) -> Raw<'a> {
        let found = self.members().find(|(name, _)| name.is(key));
        found.map(|(_, value)| value).unwrap_or_default()
    }

    /// Whether this is the string `text`.
    #[inline]
    pub fn is(self, text: &str) -> bool {
        match self.0 {
            [b'"', inner @ .., b'"'] if inner.len() == text.len() => {
                inner == text.as_bytes() && !inner.contains(&b'\\')
            }
            // Only an escape makes a string longer than its text.
            [b'"', inner @ .., b'"'] if inner.len() > text.len() => {
                inner.contains(&b'\\') && self.text() == text
            }
            _ => false,
        }
    }

    /// The text of a string; empty for other values.
    pub fn text(self) -> Cow<'a, str> {
        match self.0 {
            [b'"', inner @ .., b'"'] if !inner.contains(&b'\\') => {
                Cow::Borrowed(str::from_utf8(inner).unwrap_or_default())
            }
            [b'"', ..] => Cow::Owned(serde_json::from_slice(self.0).unwrap_or_default()),
            _ => Cow::Borrowed(""),
        }
    }

    /// A whole number, quoted or not.
    pub fn number(self) -> Option<u64> {
        let ([b'"', digits @ .., b'"'] | digits) = self.0;
        str::from_utf8(digits).ok()?.parse().ok()
    }

    pub fn to_json(self) -> Json {
        if self.is_absent() {
            return Json::Null;
        }
        serde_json::from_slice(self.0).unwrap_or_default()
    }
}

/// An object with its first two levels indexed, which is all that most lookups need.
#[derive(Default)]
pub struct Document<'a> {
    pub whole: Raw<'a>,
    sections: Vec<Section<'a>>,
    members: Vec<(Raw<'a>, Raw<'a>)>,
}

struct Section<'a> {
    key: Raw<'a>,
    value: Raw<'a>,
    members: std::ops::Range<usize>,
}

/// The indexed members of a top-level value such as `metadata`.
#[derive(Clone, Copy, Default)]
pub struct Members<'a>(pub &'a [(Raw<'a>, Raw<'a>)]);

impl<'a> Members<'a> {
    /// Looks up one of Kubernetes' own field names, which are never written with escapes.
    pub fn get(self, name: &'static str) -> Raw<'a> {
        let named =
            |key: &[u8]| key.len() == name.len() + 2 && key[1..].starts_with(name.as_bytes());
        let found = self.0.iter().find(|(key, _)| named(key.0));
        found.map(|(_, value)| *value).unwrap_or_default()
    }

    /// A count, of which Kubernetes omits zeros.
    pub fn count(self, name: &'static str) -> u64 {
        self.get(name).number().unwrap_or(0)
    }
}

impl<'a> Document<'a> {
    pub fn parse(bytes: &'a [u8]) -> Option<Self> {
        Self::read(&mut Cursor::new(bytes))
    }

    /// Reads one line of a watch: its `type`, and its `object`.
    pub fn parse_event(line: &'a [u8]) -> Option<(Raw<'a>, Self)> {
        let mut cursor = Cursor::new(line);
        let (mut kind, mut object) = (None, None);
        cursor.object(|key, cursor| {
            match key.0 {
                br#""object""# => object = Some(Self::read(cursor)?),
                br#""type""# => kind = Some(cursor.value()?),
                _ => drop(cursor.value()?),
            }
            Some(())
        })?;
        kind.zip(object)
    }

    fn read(cursor: &mut Cursor<'a>) -> Option<Self> {
        let mut sections = Vec::with_capacity(6);
        let mut members = Vec::with_capacity(32);
        let whole = cursor.object(|key, cursor| {
            let first = members.len();
            let value = match cursor.peek()? {
                b'{' => cursor.object(|key, cursor| {
                    members.push((key, cursor.value()?));
                    Some(())
                })?,
                _ => cursor.value()?,
            };
            sections.push(Section {
                key,
                value,
                members: first..members.len(),
            });
            Some(())
        })?;
        Some(Document {
            whole,
            sections,
            members,
        })
    }

    /// A top-level value.
    #[inline]
    pub fn get(&self, key: &str) -> Raw<'a> {
        let found = self.sections.iter().find(|section| section.key.is(key));
        found.map(|section| section.value).unwrap_or_default()
    }

    /// The members of a top-level value.
    pub fn section(&self, key: &str) -> Members<'_> {
        let found = self.sections.iter().find(|section| section.key.is(key));
        Members(found.map_or(&[], |section| &self.members[section.members.clone()]))
    }

    /// `metadata.resourceVersion`.
    pub fn version(&self) -> Option<u64> {
        self.section("metadata").get("resourceVersion").number()
    }
}

struct Cursor<'a> {
    bytes: &'a [u8],
    at: usize,
}

impl<'a> Cursor<'a> {
    fn new(bytes: &'a [u8]) -> Self {
        Cursor { bytes, at: 0 }
    }

    #[inline]
    fn peek(&mut self) -> Option<u8> {
        while self.bytes.get(self.at)?.is_ascii_whitespace() {
            self.at += 1;
        }
        Some(self.bytes[self.at])
    }

    #[inline]
    fn eat(&mut self, byte: u8) -> bool {
        let found = self.peek() == Some(byte);
        self.at += usize::from(found);
        found
    }

    #[inline]
    fn key(&mut self) -> Option<Raw<'a>> {
        self.eat(b',');
        if self.peek()? != b'"' {
            return None;
        }
        let key = self.value()?;
        self.eat(b':').then_some(key)
    }

    /// Walks an object. `member` must consume each value.
    fn object(
        &mut self,
        mut member: impl FnMut(Raw<'a>, &mut Self) -> Option<()>,
    ) -> Option<Raw<'a>> {
        self.eat(b'{').then_some(())?;
        let start = self.at - 1;
        while !self.eat(b'}') {
            let key = self.key()?;
            member(key, self)?;
        }
        Some(Raw(&self.bytes[start..self.at]))
    }

    #[inline]
    fn value(&mut self) -> Option<Raw<'a>> {
        let first = self.peek()?;
        let start = self.at;
        self.at = match first {
            b'"' => string_end(self.bytes, start + 1)?,
            b'{' | b'[' => container_end(self.bytes, start + 1)?,
            b'-' | b'0'..=b'9' | b't' | b'f' | b'n' => {
                let inside = |byte: &&u8| !matches!(byte, b',' | b'}' | b']' | ..=b' ');
                start + self.bytes[start..].iter().take_while(inside).count()
            }
            _ => return None,
        };
        Some(Raw(&self.bytes[start..self.at]))
    }
}
