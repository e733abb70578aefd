//! Keeping secret values out of what perfdsl writes.

use std::cell::RefCell;
use std::cmp::Reverse;
use std::collections::BTreeSet;
use std::rc::Rc;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use serde_json::Value as Json;

use crate::watch::Segment;

pub const HIDDEN: &str = "<secret>";
/// Where `kubectl apply` keeps a copy of the whole object, a Secret's values included.
pub const LAST_APPLIED: &str = "kubectl.kubernetes.io/last-applied-configuration";
/// A decoded value shorter than this would also hide ordinary words and numbers.
const SHORTEST_DECODED: usize = 6;
/// The least of a secret's start that is hidden where a message has cut it short.
const SHORTEST_START: usize = 4;

/// The spellings of every secret value, longest first. Clones share them, since a run learns more
/// from the Secrets that it reads.
#[derive(Clone, Default)]
pub struct Secrets(Rc<RefCell<BTreeSet<LongestFirst>>>);

type LongestFirst = (Reverse<usize>, String);

impl Secrets {
    pub fn add(&self, value: &Json) {
        match value {
            Json::Array(items) => items.iter().for_each(|item| self.add(item)),
            Json::Object(map) => map.values().for_each(|item| self.add(item)),
            Json::Number(number) => self.add(&number.to_string().into()),
            Json::String(text) if !text.is_empty() => {
                let quoted = value.to_string();
                let in_url =
                    percent_encoding::utf8_percent_encode(text, percent_encoding::NON_ALPHANUMERIC);
                let whole = [
                    text.clone(),
                    quoted[1..quoted.len() - 1].to_owned(),
                    BASE64_STANDARD.encode(text),
                    in_url.to_string(),
                ];
                self.insert(whole.into_iter().chain(within_base64(text)));
            }
            _ => {}
        }
    }

    /// Adds the values in what was read of a Secret at `path`.
    pub fn add_from_secret(&self, path: &[Segment], value: &Json) {
        let places: [&[&str]; 2] = [&["data"], &["metadata", "annotations", LAST_APPLIED]];
        for place in places {
            let leads_there = path.iter().zip(place).all(|(segment, key)| match segment {
                Segment::Key(name) => name == key,
                _ => true,
            });
            if leads_there {
                let rest = place.iter().skip(path.len());
                let is_flat = path.contains(&Segment::All);
                self.add_encoded(
                    rest.filter(|_| !is_flat)
                        .fold(value, |value, key| &value[key]),
                );
            }
        }
    }

    fn add_encoded(&self, value: &Json) {
        match value {
            Json::Array(items) => items.iter().for_each(|item| self.add_encoded(item)),
            Json::Object(map) => map.values().for_each(|item| self.add_encoded(item)),
            Json::String(text) => {
                self.add(value);
                let decoded = BASE64_STANDARD.decode(text).unwrap_or_default();
                let decoded = String::from_utf8(decoded).ok();
                self.insert(decoded.filter(|text| text.len() >= SHORTEST_DECODED));
            }
            _ => {}
        }
    }

    fn insert(&self, spellings: impl IntoIterator<Item = String>) {
        let keyed = |text: String| (Reverse(text.len()), text);
        self.0.borrow_mut().extend(spellings.into_iter().map(keyed));
    }

    pub fn hide(&self, text: &str) -> String {
        let mut text = text.to_owned();
        for (_, secret) in &*self.0.borrow() {
            if text.contains(secret) {
                text = text.replace(secret, HIDDEN);
            }
        }
        let pieces = text.split_inclusive('…');
        pieces.map(|piece| self.hide_cut(piece)).collect()
    }

    /// Messages cut a long value short, so a secret's start may stand before an ellipsis.
    fn hide_cut(&self, piece: &str) -> String {
        let Some(text) = piece.strip_suffix('…') else {
            return piece.to_owned();
        };
        let spellings = self.0.borrow();
        let starts_one = |end: &str| spellings.iter().any(|(_, secret)| secret.starts_with(end));
        let mut starts = text.char_indices().map(|(start, _)| start);
        match starts
            .find(|&start| text.len() - start >= SHORTEST_START && starts_one(&text[start..]))
        {
            Some(start) => format!("{}{HIDDEN}…", &text[..start]),
            None => piece.to_owned(),
        }
    }

    pub fn hide_in(&self, json: &mut Json) {
        let is_secret = |text: String| self.0.borrow().contains(&(Reverse(text.len()), text));
        match json {
            Json::String(text) => *text = self.hide(text),
            Json::Number(number) if is_secret(number.to_string()) => *json = HIDDEN.into(),
            Json::Array(items) => items.iter_mut().for_each(|item| self.hide_in(item)),
            Json::Object(map) => map.values_mut().for_each(|item| self.hide_in(item)),
            _ => {}
        }
    }
}

/// How `text` shows within the base64 of a longer text, at each of the three alignments.
fn within_base64(text: &str) -> impl Iterator<Item = String> {
    let aligned = |skip: usize| {
        let bytes = text.as_bytes().get(skip..)?;
        Some(BASE64_STANDARD.encode(&bytes[..bytes.len() / 3 * 3]))
    };
    (0..3)
        .filter_map(aligned)
        .filter(|spelling| spelling.len() >= 8)
}
