//! Durations as Go writes them.

const UNITS: [(&str, f64); 7] = [
    ("ns", 1.0),
    ("us", 1e3),
    ("µs", 1e3),
    ("ms", 1e6),
    ("s", 1e9),
    ("m", 6e10),
    ("h", 3.6e12),
];

/// Seconds, from text such as `1m30s`.
pub fn parse_duration(text: &str) -> Option<f64> {
    if text == "0" {
        return Some(0.0);
    }
    let is_numeric = |c: char| c.is_ascii_digit() || c == '.';
    let (mut rest, mut nanoseconds) = (text, 0.0);
    loop {
        let (number, tail) = rest.split_at(rest.find(|c| !is_numeric(c))?);
        let (unit, tail) = tail.split_at(tail.find(is_numeric).unwrap_or(tail.len()));
        let (_, scale) = UNITS.iter().find(|(name, _)| *name == unit)?;
        nanoseconds += number.parse::<f64>().ok()? * scale;
        rest = tail;
        if rest.is_empty() {
            return Some(nanoseconds.round() / 1e9).filter(|seconds| seconds.is_finite());
        }
    }
}

/// The exact duration in a form that Kubernetes reads.
pub fn format_duration(seconds: f64) -> String {
    if seconds < 0.0 {
        return format!("-{}", format_duration(-seconds));
    }
    let nanoseconds = (seconds * 1e9).round() as u128;
    if (1..1_000_000_000).contains(&nanoseconds) {
        return format!("{}ms", nanoseconds as f64 / 1e6);
    }
    let minutes = nanoseconds / 60_000_000_000;
    let rest = (nanoseconds % 60_000_000_000) as f64 / 1e9;
    let parts = [
        ((minutes / 60) as f64, "h"),
        ((minutes % 60) as f64, "m"),
        (rest, "s"),
    ];
    let text: String = parts
        .iter()
        .filter(|(n, _)| *n > 0.0)
        .map(|(n, unit)| format!("{n}{unit}"))
        .collect();
    if text.is_empty() { "0s".into() } else { text }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn durations_survive_a_round_trip() {
        for (text, seconds) in [
            ("0s", 0.0),
            ("300ms", 0.3),
            ("1.5s", 1.5),
            ("1m30s", 90.0),
            ("2h5s", 7205.0),
        ] {
            assert_eq!(parse_duration(text), Some(seconds));
            assert_eq!(format_duration(seconds), text);
        }
    }

    #[test]
    fn other_text_is_no_duration() {
        for text in ["", "30", "s", "1d", "1 s", "1m30", "1..5s", "-1s"] {
            assert_eq!(parse_duration(text), None, "{text}");
        }
    }
}
