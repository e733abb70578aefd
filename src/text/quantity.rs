//! Kubernetes quantities.

/// The value of a quantity such as `500m`, `1.5Gi` or `1e3`.
pub fn parse_quantity(text: &str) -> Option<f64> {
    let end = text
        .find(|c: char| !matches!(c, '0'..='9' | '.' | '+' | '-'))
        .unwrap_or(text.len());
    let (digits, suffix) = text.split_at(end);
    let number: f64 = digits.parse().ok()?;
    let binary = ["Ki", "Mi", "Gi", "Ti", "Pi", "Ei"];
    let value = if let Some(place) = binary.iter().position(|unit| *unit == suffix) {
        number * (1u64 << (10 * (place + 1))) as f64
    } else {
        let exponent: i32 = match suffix {
            "n" => -9,
            "u" => -6,
            "m" => -3,
            "" => 0,
            "k" => 3,
            "M" => 6,
            "G" => 9,
            "T" => 12,
            "P" => 15,
            "E" => 18,
            _ => suffix.strip_prefix(['e', 'E'])?.parse().ok()?,
        };
        // Multiplying would round twice, and `1.1k` would not equal 1100.
        format!("{digits}e{exponent}").parse().ok()?
    };
    value.is_finite().then_some(value)
}

#[cfg(test)]
mod tests {
    use super::parse_quantity;

    #[test]
    fn every_form_is_read() {
        for (text, value) in [
            ("2", 2.0),
            ("110m", 0.11),
            ("1.1k", 1100.0),
            ("+.5", 0.5),
            ("5.", 5.0),
            ("-250000n", -0.00025),
            ("1.5Gi", 1_610_612_736.0),
            ("1Ei", (1u64 << 60) as f64),
            ("1E", 1e18),
            ("1E3", 1000.0),
            ("12e-3", 0.012),
        ] {
            assert_eq!(parse_quantity(text), Some(value), "{text}");
        }
    }

    #[test]
    fn other_text_is_refused() {
        for text in ["", "m", "1K", "1 Gi", "1e", "1e1.5", "1-2", "inf", "1e999"] {
            assert_eq!(parse_quantity(text), None, "{text}");
        }
    }
}
