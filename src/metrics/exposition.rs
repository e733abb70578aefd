//! The lines of Prometheus' text format.

use pest::Parser;

use super::Error;
use super::scrape::{Kind, Scrape};

const LONGEST_LINE: usize = 1 << 20;
const MOST_SAMPLES: usize = 1_000_000;

#[derive(pest_derive::Parser)]
#[grammar = "../grammar/exposition.pest"]
pub struct Grammar;

/// One line that holds a value.
#[derive(Debug, PartialEq)]
pub struct Sample {
    pub name: String,
    /// Sorted by name.
    pub labels: Vec<(String, String)>,
    pub value: f64,
}

/// Parses a reply. With `wanted`, lines of other names are skipped unread.
pub fn parse(body: &[u8], wanted: Option<&[String]>) -> Result<Scrape, Error> {
    let body = body.strip_prefix("\u{feff}".as_bytes()).unwrap_or(body);
    let mut scrape = Scrape::default();
    let (mut start, mut samples) = (0, 0);
    for (index, end) in memchr::memchr_iter(b'\n', body)
        .chain([body.len()])
        .enumerate()
    {
        let line = body[start..end].trim_ascii();
        start = end + 1;
        let refuse = |problem| Error::Exposition {
            line: index + 1,
            problem,
        };
        if line.len() > LONGEST_LINE {
            return Err(refuse("is longer than the limit of 1 MiB".into()));
        }
        if let Some(comment) = line.strip_prefix(b"#") {
            if comment.trim_ascii_start().starts_with(b"TYPE")
                && let Some((name, kind)) = declaration(&String::from_utf8_lossy(line))
            {
                scrape.declare(name, kind);
                if scrape.families.len() > MOST_SAMPLES {
                    return Err(refuse(format!("is past the limit of {MOST_SAMPLES} names")));
                }
            }
        // The first sample is always read, so that an error page is not taken for an empty reply.
        } else if !line.is_empty()
            && (samples == 0 || wanted.is_none_or(|names| is_wanted(line, names)))
        {
            samples += 1;
            if samples > MOST_SAMPLES {
                return Err(refuse(format!(
                    "is past the limit of {MOST_SAMPLES} samples"
                )));
            }
            let sample = sample(&String::from_utf8_lossy(line)).map_err(refuse)?;
            scrape.add(sample).map_err(refuse)?;
        }
    }
    scrape.finish();
    Ok(scrape)
}

fn is_wanted(line: &[u8], names: &[String]) -> bool {
    let line = match line.strip_prefix(b"{") {
        Some(rest) => rest.trim_ascii_start().get(1..).unwrap_or_default(),
        None => line,
    };
    let mut rests = names
        .iter()
        .filter_map(|name| line.strip_prefix(name.as_bytes()));
    rests.any(|rest| matches!(rest.first(), Some(b'{' | b' ' | b'\t' | b'"')))
}

fn declaration(line: &str) -> Option<(String, Kind)> {
    let mut parts = Grammar::parse(Rule::declaration, line)
        .ok()?
        .next()?
        .into_inner();
    let name = unescape(parts.next()?.as_str());
    let kind = match parts.next()?.as_str() {
        "counter" => Kind::Counter,
        "gauge" => Kind::Gauge,
        "histogram" => Kind::Histogram,
        "summary" => Kind::Summary,
        _ => Kind::Untyped,
    };
    Some((name, kind))
}

/// The name and the text of a `# HELP` line.
pub fn help(line: &str) -> Option<(String, String)> {
    let mut parts = Grammar::parse(Rule::help, line).ok()?.next()?.into_inner();
    Some((
        unescape(parts.next()?.as_str()),
        unescape(parts.next()?.as_str()),
    ))
}

/// Parses one line that is neither blank nor a comment. Its timestamp is not used.
pub fn sample(line: &str) -> Result<Sample, String> {
    let refusal = || {
        let start: String = line.chars().take(60).collect();
        format!(
            "is not in Prometheus' text format: `{}`",
            start.escape_debug()
        )
    };
    let parsed = Grammar::parse(Rule::sample, line).map_err(|_| refusal())?;
    let mut parts = parsed.flatten().skip(1);
    let name = unescape(parts.next().ok_or_else(refusal)?.as_str());
    let mut labels = Vec::new();
    let value = loop {
        let part = parts.next().ok_or_else(refusal)?;
        if part.as_rule() == Rule::value {
            break part.as_str().parse().map_err(|_| refusal())?;
        }
        let text = parts.next().ok_or_else(refusal)?;
        labels.push((unescape(part.as_str()), unescape(text.as_str())));
    };
    labels.sort();
    if let Some(pair) = labels.windows(2).find(|pair| pair[0].0 == pair[1].0) {
        return Err(format!("has the label `{}` twice", pair[0].0));
    }
    Ok(Sample {
        name,
        labels,
        value,
    })
}

fn unescape(text: &str) -> String {
    if !text.contains('\\') {
        return text.into();
    }
    let mut plain = String::with_capacity(text.len());
    let mut chars = text.chars();
    while let Some(c) = chars.next() {
        match (c == '\\').then(|| chars.next()).flatten() {
            None => plain.push(c),
            Some('n') => plain.push('\n'),
            Some(escaped @ ('\\' | '"')) => plain.push(escaped),
            Some(other) => plain.extend(['\\', other]),
        }
    }
    plain
}
