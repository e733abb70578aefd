//! Keeping secret values out of what perfdsl writes.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use serde_json::Value as Json;

pub const HIDDEN: &str = "<secret>";

/// The spellings of every secret parameter's value, longest first.
#[derive(Clone, Default)]
pub struct Secrets(Vec<String>);

impl Secrets {
    pub fn add(&mut self, value: &Json) {
        match value {
            Json::Array(items) => items.iter().for_each(|item| self.add(item)),
            Json::Object(map) => map.values().for_each(|item| self.add(item)),
            Json::Number(number) => self.add(&number.to_string().into()),
            Json::String(text) if !text.is_empty() => {
                let quoted = value.to_string();
                let in_url =
                    percent_encoding::utf8_percent_encode(text, percent_encoding::NON_ALPHANUMERIC);
                self.0.extend([
                    text.clone(),
                    quoted[1..quoted.len() - 1].to_owned(),
                    BASE64_STANDARD.encode(text),
                    in_url.to_string(),
                ]);
                // Messages cut a long value short.
                let shown = super::Value::text(text).to_string();
                self.0
                    .extend(shown.strip_suffix('…').map(|start| start[1..].to_owned()));
                self.0.extend(within_base64(text));
                self.0.sort_by(|a, b| b.len().cmp(&a.len()).then(a.cmp(b)));
                self.0.dedup();
            }
            _ => {}
        }
    }

    pub fn hide(&self, text: &str) -> String {
        self.0
            .iter()
            .fold(text.to_owned(), |text, secret| text.replace(secret, HIDDEN))
    }

    pub fn hide_in(&self, json: &mut Json) {
        match json {
            Json::String(text) => *text = self.hide(text),
            Json::Number(number) if self.0.contains(&number.to_string()) => *json = HIDDEN.into(),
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
