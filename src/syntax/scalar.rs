//! What an unquoted YAML scalar means.

use serde_json::Value as Json;

/// As kubectl reads it: YAML 1.1, with whole floats sent as integers.
pub fn as_kubectl(text: &str) -> Json {
    if is_null(text) {
        return Json::Null;
    }
    if let Some(flag) = yaml_1_1_bool(text) {
        return flag.into();
    }
    if !text.starts_with(|c: char| c.is_ascii_digit() || "+-.".contains(c)) {
        return text.into();
    }
    let digits = text.replace('_', "");
    integer(&digits)
        .map(Json::from)
        .or_else(|| decimal(&digits))
        .unwrap_or_else(|| text.into())
}

/// As a parameter or a `with` value: `no`, `off`, `010` and long ids stay text.
pub fn as_data(text: &str) -> Json {
    let unsigned = text.trim_start_matches(['+', '-']);
    let zero_padded = unsigned.starts_with('0') && unsigned[1..].starts_with(char::is_numeric);
    match text {
        "true" | "True" | "TRUE" => true.into(),
        "false" | "False" | "FALSE" => false.into(),
        _ if is_null(text) => Json::Null,
        // An id of many digits would lose its last ones as a number.
        _ if zero_padded || unsigned.len() > 15 && unsigned.bytes().all(|c| c.is_ascii_digit()) => {
            text.into()
        }
        _ => decimal(text).unwrap_or_else(|| text.into()),
    }
}

pub fn is_null(text: &str) -> bool {
    matches!(text, "" | "~" | "null" | "Null" | "NULL")
}

pub fn yaml_1_1_bool(text: &str) -> Option<bool> {
    match text {
        "y" | "Y" | "yes" | "Yes" | "YES" | "on" | "On" | "ON" | "true" | "True" | "TRUE" => {
            Some(true)
        }
        "n" | "N" | "no" | "No" | "NO" | "off" | "Off" | "OFF" | "false" | "False" | "FALSE" => {
            Some(false)
        }
        _ => None,
    }
}

/// A JSON number, which is an integer if it is whole. Null if it is not finite.
pub fn number(value: f64) -> Json {
    if value.fract() == 0.0 && value.abs() < i64::MAX as f64 {
        (value as i64).into()
    } else {
        value.into()
    }
}

fn integer(text: &str) -> Option<i64> {
    let (sign, unsigned) = match text.strip_prefix('-') {
        Some(rest) => (-1, rest),
        None => (1, text.strip_prefix('+').unwrap_or(text)),
    };
    let (radix, digits) = match unsigned.as_bytes() {
        [b'0', b'x' | b'X', ..] => (16, &unsigned[2..]),
        [b'0', b'o' | b'O', ..] => (8, &unsigned[2..]),
        [b'0', b'b' | b'B', ..] => (2, &unsigned[2..]),
        [b'0', _, ..] => (8, &unsigned[1..]),
        _ => (10, unsigned),
    };
    let value = i64::from_str_radix(digits, radix).ok();
    value
        .filter(|_| !digits.starts_with(['+', '-']))
        .map(|value| sign * value)
}

fn decimal(text: &str) -> Option<Json> {
    let exact = text.parse::<i64>().ok().map(Json::from);
    exact.or_else(|| {
        text.parse::<f64>()
            .ok()
            .filter(|value| value.is_finite())
            .map(number)
    })
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn manifests_are_read_as_kubectl_reads_them() {
        let read = [
            "0744", "0x1F", "2e9", "1.0", "1.5", "off", "12e4567", "1_000", "500m", "-",
        ];
        let meant = json!([
            484,
            31,
            2_000_000_000,
            1,
            1.5,
            false,
            "12e4567",
            1000,
            "500m",
            "-"
        ]);
        assert_eq!(Json::from_iter(read.map(as_kubectl)), meant);
    }

    #[test]
    fn data_keeps_words_and_padded_numbers() {
        let read = ["n", "off", "010", "true", "0.5", "inf", "nan"];
        let meant = json!(["n", "off", "010", true, 0.5, "inf", "nan"]);
        assert_eq!(Json::from_iter(read.map(as_data)), meant);
    }
}
