use std::fs;
use std::path::Path;

use pest::Parser;
use proptest::prelude::*;
use serde_json::{Map, Value, json};

use super::assert_refused;
use crate::metrics::exposition::{Grammar, Rule, Sample, parse, sample};
use crate::stats::tests::seeded;

#[test]
fn every_case_gives_its_expected_samples() {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/cases/exposition");
    let files = fs::read_dir(folder)
        .unwrap()
        .map(|entry| entry.unwrap().path());
    let cases: Vec<_> = files
        .filter(|path| path.extension().unwrap() == "prom")
        .collect();
    assert!(cases.len() >= 22);
    for case in cases {
        let text = fs::read_to_string(&case).unwrap();
        let expected: Value =
            serde_json::from_slice(&fs::read(case.with_extension("expected.json")).unwrap())
                .unwrap();
        let Some(expected) = expected["samples"].as_array() else {
            assert_refused(
                parse(text.as_bytes(), None),
                "not in Prometheus' text format",
            );
            continue;
        };
        let scrape = parse(text.as_bytes(), None).unwrap();
        let lines: Vec<_> = text.lines().filter(|line| !line.starts_with('#')).collect();
        assert_eq!(lines.len(), expected.len(), "{case:?}");
        for (line, expected) in lines.into_iter().zip(expected) {
            let Sample {
                name,
                labels,
                value,
            } = sample(line).unwrap();
            let (_, family, part) = scrape.find(&name).unwrap();
            assert!(
                family
                    .numbers(part)
                    .any(|series| series == (labels.iter().cloned().collect(), value)),
                "{case:?}"
            );
            let labels: Map<_, _> = labels
                .into_iter()
                .map(|(name, value)| (name, value.into()))
                .collect();
            let actual = json!([name, family.kind.name(), labels]);
            assert_eq!(
                actual,
                json!([expected["name"], expected["type"], expected["labels"]]),
                "{case:?}"
            );
            assert_eq!(Some(value), expected["value"].as_f64(), "{case:?}");
            let mut parts = Grammar::parse(Rule::sample, line).unwrap().flatten();
            let stamp = parts
                .find(|part| part.as_rule() == Rule::timestamp)
                .map(|part| part.as_str().parse().unwrap());
            assert_eq!(stamp, expected["timestamp_seconds"].as_f64(), "{case:?}");
        }
    }
}

#[test]
fn line_ends_a_bom_exemplars_and_special_values_are_read() {
    let text = "\u{feff}# HELP a x\r\n\r\n a{b=\"1\",}\t+Inf 12 # {id=\"1\"} 2\r\nc NaN\r\nd -1e3";
    let scrape = parse(text.as_bytes(), None).unwrap();
    let value = |name: &str| scrape.families[name].series[0].1.value;
    assert_eq!((value("a"), value("d")), (f64::INFINITY, -1000.0));
    assert!(value("c").is_nan());
}

#[test]
fn the_lines_of_a_series_may_lie_apart_and_the_first_of_two_counts() {
    let text = "# TYPE h histogram\nh_sum{a=\"2\"} 7\nh_count{a=\"1\"} 1\nh_bucket{a=\"2\",le=\"1\"} 2\n\
        h_count{a=\"1\"} 9\nh_count{a=\"2\"} 3";
    let scrape = parse(text.as_bytes(), None).unwrap();
    let [(_, one), (labels, two)] = &scrape.families["h"].series[..] else {
        panic!("{scrape:?}");
    };
    assert_eq!((one.value, labels.get("a"), two.sum), (1.0, Some("2"), 7.0));
    assert_eq!(two.buckets.0, [(1.0, 2.0), (f64::INFINITY, 3.0)]);
}

#[test]
fn a_bad_line_is_named() {
    for (text, words) in [
        ("a 1\nb{c=\"1", "line 2"),
        ("a one", "`a one`"),
        ("a{b=\"1\",b=\"2\"} 1", "label `b` twice"),
        ("# TYPE h histogram\nh_bucket 1", "`le`"),
        (&"a".repeat(2 << 20), "limit of 1 MiB"),
    ] {
        assert_refused(parse(text.as_bytes(), None), words);
    }
}

#[test]
fn a_sample_skips_other_lines_but_notices_an_error_page() {
    let wanted = ["b".to_owned(), "c.d".to_owned()];
    let scrape = parse(b"a 1\nbb unread\nb 2\n{\"c.d\"} 3", Some(&wanted)).unwrap();
    assert_eq!(
        (scrape.first("b"), scrape.first("c.d")),
        (Some(2.0), Some(3.0))
    );
    assert_refused(parse(b"<html>", Some(&wanted)), "line 1");
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn what_is_written_is_read_back(
        name in "[a-z_:][a-z0-9_:]{0,8}",
        labels in prop::collection::btree_map("[a-z_]{1,4}", "[a=,{}# \"\\\\\\nné字]{0,8}", 0..4),
        value in any::<f64>(),
        gap in "[ \t]{0,2}",
    ) {
        let escape = |text: &str| text.replace('\\', "\\\\").replace('"', "\\\"").replace('\n', "\\n");
        let written = labels.iter().rev().map(|(name, text)| format!("{gap}{name}{gap}={gap}\"{}\"", escape(text)));
        let line = format!("{name}{gap}{{{}}} {value:e}", written.collect::<Vec<_>>().join(","));
        prop_assert_eq!(sample(&line), Ok(Sample { name, labels: labels.into_iter().collect(), value }));
    }

    #[test]
    fn skipping_lines_changes_no_wanted_series(
        lines in prop::collection::vec("# TYPE a (counter|histogram)|(a|ab|a_total|a_count)(\\{x=\"[ab]\"\\})? [0-9]", 0..12),
        name in "a|ab|a_total",
    ) {
        let text = lines.join("\n");
        let numbers = |wanted: Option<&[String]>| {
            let scrape = parse(text.as_bytes(), wanted).unwrap();
            let plain = scrape.find(&name).filter(|found| !found.1.kind.has_parts());
            plain.map_or(Vec::new(), |(_, family, part)| family.numbers(part).collect())
        };
        prop_assume!(!(text.contains("histogram") && text.contains("counter")));
        prop_assert_eq!(numbers(Some(std::slice::from_ref(&name))), numbers(None));
    }

    #[test]
    fn noise_is_read_or_refused_with_its_line(text in "([a1{}\"=,\\\\ #\n.é]|TYPE|_bucket|le){0,30}") {
        if let Err(error) = parse(text.as_bytes(), None) {
            prop_assert!(error.to_string().starts_with("line "));
        }
    }
}
