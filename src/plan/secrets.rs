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
