//! The credentials that an address may hold: its user and password, and the values in its query.

use std::sync::LazyLock;

use percent_encoding::percent_decode_str;
use regex::{Captures, Regex};
use serde_json::Value as Json;

use crate::plan::values::secrets::HIDDEN;
use crate::plan::{Secrets, Value};

/// A password may hold an `@` or a `/` that nobody has escaped.
static USER: LazyLock<Regex> = LazyLock::new(|| pattern(r"(://)([^\s/@:]*:[^\s?#]*|[^\s/?#]*)(@)"));
static QUERY: LazyLock<Regex> = LazyLock::new(|| pattern(r#"((?:://|/)[^\s?]*\?)([^\s"`]+)"#));
static SECRET_KEY: LazyLock<Regex> =
    LazyLock::new(|| pattern("(?i)token|key|secret|pass|pwd|auth|sig|cred|session|jwt"));
/// A shorter text is hidden only within its address, since it would also match other words.
const SHORTEST_HIDDEN: usize = 6;
/// A value this long that mixes letters and digits is taken for a credential, whatever its key.
const SHORTEST_RANDOM: usize = 12;

fn pattern(text: &str) -> Regex {
    Regex::new(text).expect("the pattern is valid")
}

/// `text` without the user, the password and the query values of any address in it.
pub fn without_credentials(text: &str) -> String {
    let text = USER.replace_all(text, format!("${{1}}{HIDDEN}$3"));
    let hide_values = |address: &Captures| {
        let pairs = address[2]
            .split('&')
            .map(|pair| match pair.split_once('=') {
                Some((key, _)) => format!("{key}={HIDDEN}"),
                None => HIDDEN.into(),
            });
        format!("{}{}", &address[1], Vec::from_iter(pairs).join("&"))
    };
    QUERY.replace_all(&text, hide_values).into_owned()
}

/// The parts of an address that should be hidden wherever they show, as written and decoded.
pub fn credentials(address: &str) -> Vec<String> {
    let user = USER.captures(address).and_then(|parts| parts.get(2));
    let password = user.map(|user| {
        user.as_str()
            .split_once(':')
            .map_or(user.as_str(), |both| both.1)
    });
    let query = address.split_once('?').map_or("", |parts| parts.1);
    let pairs = query
        .split('&')
        .map(|pair| pair.split_once('=').unwrap_or(("", pair)));
    let is_random = |value: &str| {
        let has = |class: fn(&u8) -> bool| value.as_bytes().iter().any(class);
        // A run's id looks as random as a token, and the user needs it to clean up.
        !value.contains("run-")
            && value.len() >= SHORTEST_RANDOM
            && has(u8::is_ascii_digit)
            && has(u8::is_ascii_alphabetic)
    };
    let values = pairs.filter(|(key, value)| SECRET_KEY.is_match(key) || is_random(value));
    let found = password.into_iter().chain(values.map(|pair| pair.1));
    let spellings = |text: &str| {
        [
            text.into(),
            percent_decode_str(text).decode_utf8_lossy().into(),
        ]
    };
    found
        .flat_map(spellings)
        .filter(|text: &String| text.len() >= SHORTEST_HIDDEN)
        .collect()
}

/// A parameter's value as results show it, if it holds a credential.
pub fn hidden_in(value: &Value, secrets: &Secrets) -> Option<Value> {
    fn hide_addresses(json: &mut Json) {
        match json {
            Json::String(text) if text.starts_with('/') || text.contains("://") => {
                *text = without_credentials(text)
            }
            Json::Array(items) => items.iter_mut().for_each(hide_addresses),
            Json::Object(map) => map.values_mut().for_each(hide_addresses),
            _ => {}
        }
    }
    let mut shown = value.to_manifest();
    hide_addresses(&mut shown);
    secrets.hide_in(&mut shown);
    (shown != value.to_manifest()).then(|| Value::from_json(&shown))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_address_keeps_its_host_its_path_and_its_keys() {
        for (text, shown) in [
            ("http://me:pw@h:1/a", "http://<secret>@h:1/a"),
            ("https://ghp_x@h", "https://<secret>@h"),
            ("http://me:p@s/s@h/a", "http://<secret>@h/a"),
            (
                "http://h/a?token=t&n=1",
                "http://h/a?token=<secret>&n=<secret>",
            ),
            ("http://h?t", "http://h?<secret>"),
            ("`/a?k=v` is bad", "`/a?k=<secret>` is bad"),
            ("http://h:80/a is it?", "http://h:80/a is it?"),
        ] {
            assert_eq!(without_credentials(text), shown);
        }
    }

    #[test]
    fn only_what_looks_like_a_credential_is_hidden_elsewhere() {
        let mut found = credentials(
            "http://me:p%40ssword@h/?replicas=100000&api_key=abcdef&key=1&t=a1b2c3d4e5f6",
        );
        found.dedup();
        assert_eq!(found, ["p%40ssword", "p@ssword", "abcdef", "a1b2c3d4e5f6"]);
    }
}
