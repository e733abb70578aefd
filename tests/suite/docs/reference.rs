//! The examples of the language reference run on a real control plane, and cover the language.

use std::collections::BTreeSet;
use std::fs;
use std::io::{Read, Write};
use std::net::TcpStream;
use std::sync::Mutex;

use regex::Regex;
use serde_json::Value as Json;

use super::examples::{self, Example, has_key};
use crate::support::{Case, Outcome, Running, cluster, eventually, prometheus, repository};

/// Those with the slowest examples come first, so that the others run meanwhile.
const PAGES: [&str; 9] = [
    "restarts",
    "metrics",
    "language",
    "loops",
    "figures",
    "steps",
    "expressions",
    "load",
    "charts",
];
/// An example spends most of its time waiting.
const AT_ONCE: usize = 6;

/// All but those that show only some keys, such as a source of the reader's own.
fn runnable() -> Vec<Example> {
    let of_page = |name: &&str| {
        let path = repository(&format!("docs/reference/{name}.md"));
        examples::of_page(&path, &fs::read_to_string(&path).unwrap())
    };
    let all = PAGES.iter().flat_map(of_page);
    all.filter(|example| example.is_whole).collect()
}

/// Returns once it has scraped itself, which it starts to do some seconds after it is ready.
fn scraping_prometheus() -> (Running, String) {
    let (server, address) = prometheus(|address| {
        format!(
            "global: {{scrape_interval: 500ms}}\n\
             scrape_configs: [{{job_name: self, static_configs: [{{targets: ['{address}']}}]}}]\n"
        )
    });
    eventually("a first scrape", || {
        let (mut stream, mut reply) = (TcpStream::connect(&address).unwrap(), String::new());
        write!(stream, "GET /api/v1/query?query=up HTTP/1.0\r\n\r\n").unwrap();
        stream.read_to_string(&mut reply).unwrap();
        reply.contains("\"value\"")
    });
    (server, format!("http://{address}"))
}

/// An example that has a `sandbox` gets its own, and the others share one.
fn run(example: &Example) -> Outcome {
    let mut case = example.case();
    let wants_prometheus = example.scenario().contains("env: PROMETHEUS_URL");
    let prometheus = wants_prometheus.then(scraping_prometheus);
    if let Some((_, url)) = &prometheus {
        case = case.env("PROMETHEUS_URL", url).env("SCRAPE_INTERVAL", "2s");
    }
    let arguments = example.arguments("run");
    if has_key(example.scenario(), "sandbox:") {
        return case.perfdsl(&[&arguments[..], &["--sandbox"]].concat());
    }
    let namespace = cluster().namespace();
    let arguments = [&arguments[..], &["--namespace", &namespace]].concat();
    case.on_cluster().perfdsl(&arguments)
}

/// A run passes even if a record has no data or a step found no objects, but then it shows nothing.
fn worked(outcome: &Outcome) -> bool {
    let is_empty = |results: &Json| {
        let warnings = results["warnings"].to_string();
        warnings.contains("no data") || warnings.contains("matched nothing")
    };
    let results = outcome.results();
    outcome.code == 0 && !results.is_empty() && !results.iter().any(is_empty)
}

#[test]
fn every_example_runs() {
    let (queue, failed) = (Mutex::new(runnable().into_iter()), Mutex::new(vec![]));
    let next = || queue.lock().unwrap().next();
    std::thread::scope(|scope| {
        for _ in 0..AT_ONCE {
            scope.spawn(|| {
                while let Some(example) = next() {
                    let outcome = run(&example);
                    if !worked(&outcome) {
                        failed.lock().unwrap().push((example, outcome));
                    }
                }
            });
        }
    });
    let mut failures = String::new();
    for (example, mut outcome) in failed.into_inner().unwrap() {
        // Short of CPU, perfdsl withholds a load's latencies and misses samples, so try it alone.
        if outcome.stdout.contains("no data") {
            outcome = run(&example);
        }
        if !worked(&outcome) {
            failures += &format!("\n{example}\n{outcome}");
        }
    }
    assert!(failures.is_empty(), "{failures}");
}

/// The words that the program offers in place of the unknown one in these phases.
fn offered(phases: &str) -> BTreeSet<String> {
    let outcome = Case::new(&format!("{{name: Unknown, phases: [{phases}]}}")).validate();
    outcome.exits(2).says("expected one of ");
    let (_, rest) = outcome.stderr.split_once("expected one of ").unwrap();
    let quoted = rest.lines().next().unwrap().split('`').skip(1).step_by(2);
    quoted.map(String::from).collect()
}

/// Adds the verb of each step and phase within `json`, which is the first key that it is written with.
fn find_verbs(json: &Json, verbs: &mut BTreeSet<String>) {
    for key in ["phases", "steps", "finally", "parallel", "background"] {
        for step in json[key].as_array().into_iter().flatten() {
            verbs.extend(step.as_object().unwrap().keys().next().cloned());
            find_verbs(step, verbs);
        }
    }
}

#[test]
fn every_verb_and_function_is_in_an_example_that_runs() {
    let (mut verbs, mut functions) = (BTreeSet::new(), BTreeSet::new());
    let call = Regex::new(r"(\w+)\(").unwrap();
    for example in runnable() {
        // Parsed first, so that a comment does not count.
        let scenario: Json = serde_saphyr::from_str(example.scenario()).unwrap();
        find_verbs(&scenario, &mut verbs);
        let text = scenario.to_string();
        functions.extend(call.captures_iter(&text).map(|call| call[1].to_owned()));
    }
    let lists = [
        ("{zzzzzz: 1}", &verbs, "phase"),
        ("{phase: p, steps: [{zzzzzz: 1}]}", &verbs, "apply"),
        ("{phase: p, steps: [{check: zzzzzz()}]}", &functions, "p99"),
    ];
    for (phases, shown, expected) in lists {
        let known = offered(phases);
        assert!(known.contains(expected), "{known:?}");
        let missing: Vec<_> = known.difference(shown).collect();
        assert!(missing.is_empty(), "no example runs {missing:?}");
    }
}
