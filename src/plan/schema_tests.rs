//! `grammar/scenario.schema.json` against the planner, so that neither can change alone.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use serde_json::{Value as Json, json};

use crate::plan::{Inputs, RunInfo, Scenario, plan};
use crate::shipped::SCHEMA;
use crate::syntax::{Diagnostics, File, document, scalar, yaml};

type Keys = BTreeSet<String>;

fn repository(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join(path)
}

fn as_json(file: &std::rc::Rc<File>) -> Json {
    document::to_json(&yaml::parse_file(file).unwrap(), scalar::as_data)
}

fn validator() -> impl Fn(&Json) -> bool {
    let (mut schemas, mut compiler) = (boon::Schemas::new(), boon::Compiler::new());
    let schema = serde_json::from_str(SCHEMA).unwrap();
    compiler.add_resource("scenario.json", schema).unwrap();
    let index = compiler.compile("scenario.json", &mut schemas).unwrap();
    move |json| schemas.validate(json, index).is_ok()
}

/// The scenario of `tests/cases/every_key`, with one of its files changed.
struct Trial(tempfile::TempDir);

impl Trial {
    const FILES: [&str; 3] = ["scenario.yaml", "fragment.yaml", "include.yaml"];

    fn new() -> Trial {
        let trial = Trial(tempfile::tempdir().unwrap());
        Trial::FILES
            .iter()
            .for_each(|name| trial.write(name, &Trial::original(name)));
        trial
    }

    fn original(name: &str) -> Json {
        as_json(&File::read(&repository("tests/cases/every_key").join(name)).unwrap())
    }

    fn write(&self, name: &str, json: &Json) {
        std::fs::write(self.0.path().join(name), format!("{json:#}")).unwrap();
    }

    fn problems(&self) -> Diagnostics {
        let mut problems = Diagnostics::default();
        if let Some(scenario) = Scenario::load(&self.0.path().join("scenario.yaml"), &mut problems)
        {
            let run = RunInfo {
                sandbox: true,
                validating: true,
                ..RunInfo::default()
            };
            plan(
                &scenario,
                &scenario.variants.all[0],
                &Inputs::default(),
                &run,
                &mut problems,
            );
        }
        problems
    }
}

/// Every value within `json`, with its JSON pointer.
fn places(json: &Json, pointer: String) -> Vec<(String, &Json)> {
    let inner: Vec<_> = match json {
        Json::Array(items) => (0..).map(|n: usize| n.to_string()).zip(items).collect(),
        Json::Object(map) => map
            .iter()
            .map(|(key, value)| (key.clone(), value))
            .collect(),
        _ => vec![],
    };
    let inner = inner
        .into_iter()
        .flat_map(|(key, value)| places(value, format!("{pointer}/{key}")));
    inner.chain([(pointer.clone(), json)]).collect()
}

/// The keys that the planner lists when it meets one that it does not know.
fn expected(problems: &Diagnostics) -> Option<Keys> {
    let text = problems.render(false);
    let (_, rest) = text
        .split_once("unknown key `zzzzzz`")
        .or(text.split_once("unknown verb `zzzzzz`"))?;
    let list = rest.split_once("expected one of ")?.1.lines().next()?;
    Some(
        list.split(", ")
            .map(|key| key.trim_matches('`').to_owned())
            .collect(),
    )
}

fn closed_maps(schema: &Json) -> impl Iterator<Item = &serde_json::Map<String, Json>> {
    let all = places(schema, String::new())
        .into_iter()
        .map(|(_, part)| part);
    all.filter(|part| part["additionalProperties"] == false)
        .filter_map(|part| part["properties"].as_object())
}

#[test]
fn the_schema_and_the_planner_know_the_same_keys() {
    let trial = Trial::new();
    assert_eq!(trial.problems().render(false), "");
    // One schema serves all three kinds of file.
    let (mut lists, mut top) = (BTreeSet::new(), Keys::new());
    for name in Trial::FILES {
        let original = Trial::original(name);
        for (pointer, _) in places(&original, String::new())
            .iter()
            .filter(|(_, part)| part.is_object())
        {
            let mut changed = original.clone();
            changed.pointer_mut(pointer).unwrap()["zzzzzz"] = 1.into();
            trial.write(name, &changed);
            match expected(&trial.problems()) {
                Some(keys) if pointer.is_empty() => top.extend(keys),
                // A group with a stray key is taken for an unknown verb, which lists the verbs.
                Some(verbs) if verbs.is_superset(&["apply".into(), "wait".into()].into()) => {
                    let used = Trial::original("scenario.yaml").to_string();
                    for verb in verbs {
                        assert!(
                            used.contains(&format!("{{\"{verb}\":")),
                            "every_key lacks `{verb}`"
                        );
                    }
                    lists.insert(["steps".into(), "when".into()].into());
                }
                keys => lists.extend(keys),
            }
        }
        trial.write(name, &original);
    }
    lists.insert(top);
    let schema = serde_json::from_str(SCHEMA).unwrap();
    let described: BTreeSet<Keys> = closed_maps(&schema)
        .map(|map| map.keys().cloned().collect())
        .collect();
    let apart: Vec<_> = lists.symmetric_difference(&described).collect();
    assert!(
        apart.is_empty(),
        "only in the schema, or only in the planner: {apart:#?}"
    );
}

#[test]
fn every_key_has_a_description() {
    let schema: Json = serde_json::from_str(SCHEMA).unwrap();
    for (key, property) in closed_maps(&schema).flatten() {
        let referred = property["$ref"]
            .as_str()
            .and_then(|to| schema.pointer(&to[1..]));
        let mut either = [property].into_iter().chain(referred);
        assert!(
            either.any(|part| part["description"].is_string()),
            "`{key}` has none"
        );
    }
}

#[test]
fn the_schema_takes_whatever_the_planner_does_in_any_place() {
    let (trial, passes) = (Trial::new(), validator());
    let others = json!([null, true, 0, 2, 2.5, "2", "{{ n }}", "{{ pause }}", [], {}]);
    let original = Trial::original("scenario.yaml");
    assert!(passes(&original));
    let unchanged = original["phases"][0]["steps"].as_array().unwrap();
    let mut refused = Vec::new();
    for (pointer, _) in places(&original, String::new())
        .iter()
        .filter(|(at, _)| !at.is_empty())
    {
        for other in others.as_array().unwrap() {
            let mut changed = original.clone();
            *changed.pointer_mut(pointer).unwrap() = other.clone();
            // The steps that are as before would only cost time.
            if let Some(Json::Array(steps)) = changed.pointer_mut("/phases/0/steps") {
                steps.retain(|step| !unchanged.contains(step));
            }
            if !passes(&changed) {
                trial.write("scenario.yaml", &changed);
                refused.extend(
                    (trial.problems().errors() == 0).then(|| format!("{pointer}: {other}")),
                );
            }
        }
    }
    assert!(refused.is_empty(), "{refused:#?}");
}

#[test]
fn the_shipped_scenarios_and_their_parts_pass_and_name_the_schema() {
    let (passes, mut folders) = (validator(), vec![repository("scenarios")]);
    let mut files = vec![repository("fixtures/starter.yaml")];
    while let Some(folder) = folders.pop() {
        let entries = folder
            .read_dir()
            .unwrap()
            .map(|entry| entry.unwrap().path());
        entries.for_each(|path| {
            if path.is_dir() {
                folders.push(path)
            } else {
                files.push(path)
            }
        });
    }
    assert!(files.len() > crate::shipped::names().len());
    for path in files {
        let file = File::read(&path).unwrap();
        assert!(passes(&as_json(&file)), "{path:?}");
        if !crate::plan::is_part(&path) {
            let header = file
                .text
                .lines()
                .next()
                .unwrap()
                .strip_prefix("# yaml-language-server: $schema=");
            let named = header.map(|written| file.sibling(written));
            assert_eq!(
                named,
                Some(repository("grammar/scenario.schema.json")),
                "{path:?}"
            );
        }
    }
}

#[test]
fn mistakes_do_not_pass() {
    let is_valid = validator();
    let passes = |text: &str| is_valid(&as_json(&File::new("bad.yaml", text)));
    let with_step = |step| format!("{{name: n, phases: [{{phase: p, steps: [{step}]}}]}}");
    let with_key = |key| format!("{{name: n, phases: [{{phase: p, steps: []}}], {key}}}");
    assert!(passes(&with_step("{hold: 1s}")) && passes(&with_key("timeout: 1m")));
    let steps = [
        "{sleep: 1s}",
        "{hold: 30}",
        "{hold: 1s, check: 'true'}",
        "{wait: ready(pods), timout: 1m}",
        "{wait: [a, b]}",
        "{scale: web}",
        "{patch: web, merge: {}, json: []}",
        "{exec: ls -l}",
        "{apply: a.yaml, rate: 50}",
        "{apply: a.yaml, rate: {at: 5/s, to: 9/s}}",
        "{phase: inner, steps: []}",
        "{repeat: 2, steps: [{chek: 'true'}]}",
    ];
    let keys = [
        "parms: {}",
        "steps: []",
        "params: {n: {default: 1, typ: int}}",
        "params: {n: {type: integer}}",
        "objects: {web: {name: web}}",
        "metrics: {m: {service: {name: s}}}",
        "sandbox: {nodes: [3]}",
        "exports: [{template: t, to: f, per: step}]",
    ];
    let files = [
        "{name: n}",
        "{timeout: 1m, phases: []}",
        "{name: n, phases: [{hold: 1s}]}",
    ];
    for text in steps
        .map(with_step)
        .into_iter()
        .chain(keys.map(with_key))
        .chain(files.map(String::from))
    {
        assert!(!passes(&text), "{text}");
    }
}
