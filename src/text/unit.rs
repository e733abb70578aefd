//! What a figure measures, and how it is written for people.

use serde::Serialize;

use super::{number, seconds, significant};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Unit {
    #[default]
    Number,
    /// Whole numbers only.
    Count,
    Percent,
    Seconds,
    Bytes,
    Cores,
    PerSecond,
    BytesPerSecond,
}

/// The units that results store, by their names there.
const NAMES: [(&str, Unit); 5] = [
    ("seconds", Unit::Seconds),
    ("bytes", Unit::Bytes),
    ("cores", Unit::Cores),
    ("1/s", Unit::PerSecond),
    ("bytes/s", Unit::BytesPerSecond),
];

impl Unit {
    pub fn of(duration: bool) -> Unit {
        if duration {
            Unit::Seconds
        } else {
            Unit::Number
        }
    }

    /// The unit that results store under this name. An unknown one is a plain number.
    pub fn named(name: Option<&str>) -> Unit {
        let found = NAMES.iter().find(|(known, _)| Some(*known) == name);
        found.map_or(Unit::Number, |(_, unit)| *unit)
    }

    pub fn name(self) -> Option<&'static str> {
        let found = NAMES.iter().find(|(_, unit)| *unit == self);
        found.map(|(name, _)| *name)
    }

    /// The unit of a metric's values, by Prometheus' naming convention.
    pub fn of_metric(name: &str) -> Unit {
        let name = name.trim_end_matches("_total").trim_end_matches("_sum");
        match name.rsplit('_').next() {
            Some("seconds") => Unit::Seconds,
            Some("bytes") => Unit::Bytes,
            Some("cores") => Unit::Cores,
            _ => Unit::Number,
        }
    }

    /// The unit of a counter's rate. Seconds of CPU time in each second are cores.
    pub fn rate_of_metric(name: &str) -> Unit {
        match Unit::of_metric(name) {
            Unit::Seconds if name.split('_').any(|word| word == "cpu") => Unit::Cores,
            unit => unit.per_second(),
        }
    }

    /// The unit of such an amount divided by a duration.
    pub fn per_second(self) -> Unit {
        match self {
            Unit::Number | Unit::Count => Unit::PerSecond,
            Unit::Bytes => Unit::BytesPerSecond,
            _ => Unit::Number,
        }
    }

    /// Such as `840ms`, `42.08MiB`, `0.25 cores` or `12/s`.
    pub fn show(self, value: f64) -> String {
        self.show_digits(value, 4)
    }

    /// As `show`, with so many significant digits. A duration always has about three.
    pub fn show_digits(self, value: f64, digits: i32) -> String {
        let plain = || significant(value, digits);
        match self {
            Unit::Seconds => seconds(value),
            _ if !value.is_finite() => number(value),
            Unit::Number | Unit::Count => plain(),
            Unit::Percent => plain() + "%",
            Unit::Cores if plain() == "1" => "1 core".into(),
            Unit::Cores => plain() + " cores",
            Unit::PerSecond => plain() + "/s",
            Unit::BytesPerSecond => Unit::Bytes.show_digits(value, digits) + "/s",
            Unit::Bytes => {
                let power = (1..5).rfind(|&power| value.abs() >= 1024f64.powi(power));
                let power = power.unwrap_or(0);
                let suffix = ["B", "KiB", "MiB", "GiB", "TiB"][power as usize];
                significant(value / 1024f64.powi(power), digits) + suffix
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_metrics_name_gives_the_unit_of_its_values_and_of_its_rate() {
        for (name, value, shown) in [
            ("process_resident_memory_bytes", 44122112.0, "42.08MiB"),
            ("go_memstats_alloc_bytes_total", -1536.0, "-1.5KiB"),
            ("request_seconds_sum", 0.3, "300ms"),
            ("response_bytes_count", 2048.0, "2048"),
            ("megabytes", 2048.0, "2048"),
        ] {
            assert_eq!(Unit::of_metric(name).show(value), shown);
        }
        for (name, value, shown) in [
            ("process_cpu_seconds_total", 0.25, "0.25 cores"),
            ("workqueue_work_duration_seconds_sum", 0.25, "0.25"),
            ("response_bytes_total", 512.0, "512B/s"),
            ("requests_total", 12.0, "12/s"),
        ] {
            let unit = Unit::rate_of_metric(name);
            assert_eq!(Unit::named(unit.name()).show(value), shown);
        }
    }
}
