//! Finding the series that a query reads. Prometheus parses it; this only picks out words.

use std::sync::LazyLock;

use regex::Regex;

static PIECES: LazyLock<Regex> = LazyLock::new(|| {
    let string = r#""(?:\\.|[^"\\])*"|'(?:\\.|[^'\\])*'|`[^`]*`"#;
    let labels = r"(?i:by|without|on|ignoring|group_left|group_right)\s*\([^)]*\)";
    let matchers = format!(r#"\{{(?:{string}|[^}}"'`])*\}}"#);
    let (name, range) = (r"[a-zA-Z_:][\w:]*", r"\[[^\]]*\]");
    let call = format!(r"{name}\s*(?:{labels}\s*)?\(");
    let selector = format!(r"(?<selector>{name}(?:\s*{matchers})?|{matchers})");
    let moved = format!(r"(?<moved>\s*(?:{range}\s*)?(?:@|(?i:offset)\b))?");
    let keyword = r"(?i:and|or|unless|atan2|bool|offset|inf|nan|group_left|group_right)\b";
    let skipped = format!(r"#.*|{string}|{range}|\d[\w.]*|{labels}|{keyword}|{call}");
    Regex::new(&format!("{skipped}|{selector}{moved}")).expect("a valid pattern")
});

/// Each selector once, but for those that `offset` or `@` points at another time.
pub fn selectors(query: &str) -> Vec<&str> {
    let pieces = PIECES.captures_iter(query);
    let current = pieces.filter(|piece| piece.name("moved").is_none());
    let mut found: Vec<_> = current
        .filter_map(|piece| Some(piece.name("selector")?.as_str()))
        .collect();
    found.sort_unstable();
    found.dedup();
    found
}
