//! Holds the in-place JSON reader to serde_json, for the fuzzer and for a seeded test.

use std::collections::HashMap;

use serde_json::Value as Json;

use super::json::{Document, Raw};
use super::skip::{container_end, string_end};

/// Deeper than serde_json reads, so only a walk of what it refused is cut short.
const MAX_DEPTH: usize = 130;

/// Panics if `bytes` is JSON and the two read it differently, and tells whether it is JSON. The
/// reader may accept what is not, but must get through it.
pub fn compare_with_serde_json(bytes: &[u8]) -> bool {
    let (document, event) = (Document::parse(bytes), Document::parse_event(bytes));
    let raw = Raw(bytes.trim_ascii());
    let Ok(json) = serde_json::from_slice::<Json>(bytes) else {
        walk(raw, 0);
        document.inspect(|document| walk(document.whole, 0));
        return false;
    };
    same_value(raw, &json);
    assert_eq!(document.is_some(), json.is_object());
    if let Some(document) = document {
        assert_eq!(document.whole.0, raw.0);
        same_document(&document, &json);
    }
    // An API server repeats no key, and writes these two without escapes.
    let is_plain = |name: &str| {
        let keys = Vec::from_iter(raw.members().filter(|(key, _)| key.is(name)));
        keys.len() == 1 && keys[0].0.0.len() == name.len() + 2
    };
    if is_plain("type") && is_plain("object") {
        assert_eq!(event.is_some(), json["object"].is_object());
        if let Some((kind, object)) = event {
            assert_eq!(kind.to_json(), json["type"]);
            same_document(&object, &json["object"]);
        }
    }
    true
}

fn same_value(raw: Raw, json: &Json) {
    assert_eq!(serde_json::from_slice(raw.0).ok().as_ref(), Some(json));
    assert_eq!(raw.is_absent(), json.is_null());
    assert_eq!(raw.text(), json.as_str().unwrap_or_default());
    match json {
        Json::String(text) => {
            assert!(raw.is(text) && !raw.is(&format!("{text}x")));
            ends_at_its_last_byte(raw, string_end);
        }
        Json::Array(items) => {
            assert_eq!(raw.items().count(), items.len());
            (raw.items().zip(items)).for_each(|(raw, item)| same_value(raw, item));
            ends_at_its_last_byte(raw, container_end);
        }
        Json::Object(members) => {
            // Of a repeated key serde_json keeps the last, and `get` finds the first.
            let last: HashMap<_, _> = raw.members().map(|(k, v)| (k.text(), v)).collect();
            let repeats_none = raw.members().count() == members.len();
            assert_eq!(last.len(), members.len());
            for (key, value) in members {
                same_value(last[key.as_str()], value);
                assert!(!repeats_none || raw.get(key).0 == last[key.as_str()].0);
            }
            ends_at_its_last_byte(raw, container_end);
        }
        _ => assert_eq!(raw.number(), json.as_u64()),
    }
}

fn ends_at_its_last_byte(raw: Raw, end: fn(&[u8], usize) -> Option<usize>) {
    let length = raw.0.len();
    assert_eq!(end(&[raw.0, br#""]}"#].concat(), 1), Some(length));
    assert_eq!(end(&raw.0[..length - 1], 1), None);
}

/// The index holds what a walk finds, which `same_value` has checked.
fn same_document(document: &Document, json: &Json) {
    assert_eq!(document.whole.to_json(), *json);
    for key in json
        .as_object()
        .into_iter()
        .flat_map(|members| members.keys())
    {
        let value = document.whole.get(key);
        assert_eq!(document.get(key).0, value.0);
        let indexed = document.section(key).0.iter().map(|(k, v)| (k.0, v.0));
        assert!(indexed.eq(value.members().map(|(k, v)| (k.0, v.0))));
    }
}

fn walk(raw: Raw, depth: usize) {
    _ = (raw.text(), raw.number(), raw.is("a"), raw.to_json());
    if depth < MAX_DEPTH {
        let members = raw.members().flat_map(<[Raw; 2]>::from);
        (members.chain(raw.items())).for_each(|part| walk(part, depth + 1));
    }
}

#[cfg(test)]
mod tests {
    use fastrand::Rng;

    use super::compare_with_serde_json;

    const KEYS: [&str; 6] = ["type", "object", "metadata", "a", r"\u0061", ""];
    const SCALARS: [&str; 9] = [
        "null",
        "true",
        "false",
        "0",
        "-0",
        "17",
        "-1.5e+3",
        "1E2",
        "18446744073709551616",
    ];
    const IN_TEXT: [&str; 14] = [
        r#"\""#,
        r"\\",
        r"\\",
        r"\n",
        r"\u0022",
        r"\ud83d\ude00",
        "{",
        "}",
        "[",
        "]",
        ",",
        ":",
        "x",
        "é",
    ];
    const TRICKY: &[u8] = b"\"\\{}[],: \n\x0c\0-0en\xff";

    fn pick<T: Copy>(random: &mut Rng, among: &[T]) -> T {
        among[random.usize(..among.len())]
    }

    /// Some are long enough to cross the skipper's blocks of 64 bytes.
    fn text(random: &mut Rng) -> String {
        let most = pick(random, &[4, 4, 60]);
        let parts = (0..random.usize(..most)).map(|_| pick(random, &IN_TEXT));
        format!("\"{}\"", String::from_iter(parts))
    }

    /// Written by hand, since serde_json never writes spaces, needless escapes or a key twice.
    fn value(random: &mut Rng, depth: u32) -> String {
        let space = pick(random, &["", "", "", " ", "\r\n\t"]);
        let parts = 0..random.usize(..4);
        let member = |random: &mut Rng| {
            let key = match random.bool() {
                true => format!("\"{}\"", pick(random, &KEYS)),
                false => text(random),
            };
            format!("{space}{key}{space}:{}", value(random, depth - 1))
        };
        let written = match random.u32(if depth == 0 { 0..2 } else { 0..6 }) {
            0 => pick(random, &SCALARS).into(),
            1 => text(random),
            2 => format!(
                "[{}{space}]",
                Vec::from_iter(parts.map(|_| value(random, depth - 1))).join(",")
            ),
            _ => format!(
                "{{{}{space}}}",
                Vec::from_iter(parts.map(|_| member(random))).join(",")
            ),
        };
        format!("{space}{written}{space}")
    }

    fn mutate(random: &mut Rng, bytes: &mut Vec<u8>) {
        let at = random.usize(..=bytes.len());
        let end = bytes.len().min(at + random.usize(1..8));
        let (replaced, by) = match random.u32(..6) {
            0 => (at..at, vec![pick(random, TRICKY)]),
            1 => (at..end, vec![pick(random, TRICKY)]),
            2 => (at..end.min(at + 1), vec![random.u8(..)]),
            3 => (at..end, vec![]),
            4 => (at..at, bytes[at..end].to_vec()),
            _ => (at..bytes.len(), vec![]),
        };
        bytes.splice(replaced, by);
    }

    #[test]
    fn generated_and_mutated_json_reads_as_serde_json_reads_it() {
        const DOCUMENTS: usize = 500;
        const MUTANTS_OF_EACH: usize = 10;
        let (mut random, mut still_json) = (Rng::with_seed(1), 0);
        let compare = |bytes: &[u8]| {
            let outcome = std::panic::catch_unwind(|| compare_with_serde_json(bytes));
            outcome.unwrap_or_else(|_| panic!("on {}", bytes.escape_ascii()))
        };
        for _ in 0..DOCUMENTS {
            let mut written = value(&mut random, 3);
            if random.bool() {
                written = format!(r#"{{"type":"ADDED","object":{written}}}"#);
            }
            assert!(compare(written.as_bytes()), "{written}");
            for _ in 0..MUTANTS_OF_EACH {
                let mut bytes = written.clone().into_bytes();
                (0..random.u32(1..3)).for_each(|_| mutate(&mut random, &mut bytes));
                still_json += usize::from(compare(&bytes));
            }
        }
        assert!(
            still_json > DOCUMENTS,
            "only {still_json} mutants were JSON"
        );
    }
}
