//! Files as people save them, and what templates put into manifests.

use serde_json::{Value as Json, json};

use crate::support::Case;
use crate::validate::{assert_one_error, with_steps};

const HEAD: &str = "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: a}\n";

fn applying(manifest: impl AsRef<[u8]>) -> Case {
    with_steps("- apply: m.yaml").bytes("m.yaml", manifest)
}

/// The objects that `plan` prints for a scenario whose last step is its only `apply`.
#[track_caller]
fn objects(case: &Case) -> Vec<Json> {
    let outcome = case.plan();
    let documents = outcome.exits(0).stdout.split("    ---\n").skip(1);
    documents
        .map(|text| serde_saphyr::from_str(text).unwrap())
        .collect()
}

fn utf16(text: &str, order: fn(u16) -> [u8; 2]) -> Vec<u8> {
    format!("\u{feff}{text}")
        .encode_utf16()
        .flat_map(order)
        .collect()
}

#[test]
fn line_ends_and_encodings_change_nothing() {
    let saved = |save: fn(&str) -> Vec<u8>| {
        let case = Case::empty()
            .bytes("scenario.yaml", save("name: T\nparams: {owner: x}\nphases:\n- phase: 第一\n  steps:\n  - apply: my files/m.yaml\n"))
            .bytes("my files/m.yaml", save(&format!("{HEAD}data:\n  a: |\n    {{{{ owner }}}}\n    😀\n")))
            .bytes("my values.yml", save("---\n# Ours\nowner: Zoë \n"));
        objects(&case.args(["--values", "my values.yml"]))[0]["data"].clone()
    };
    let ways: [fn(&str) -> Vec<u8>; 6] = [
        |text| text.into(),
        |text| text.replace('\n', "\r\n").into(),
        |text| text.replace('\n', "\r").into(),
        |text| format!("\u{feff}{text}").into(),
        |text| utf16(text, u16::to_le_bytes),
        |text| utf16(text, u16::to_be_bytes),
    ];
    for save in ways {
        assert_eq!(saved(save), json!({"a": "Zoë\n😀\n"}));
    }
}

#[test]
fn a_file_that_cannot_be_read_is_refused_with_the_cause() {
    for (manifest, explanation) in [
        (&b"kind: Pod\nnote: caf\xe9"[..], "line 2 is not UTF-8"),
        (b"metadata:\n\tname: a", "tab"),
        ("kind:\u{a0}Pod\nspec: {}".as_bytes(), "no-break space"),
        (b"```yaml\nkind: Pod\n```", "Markdown fence"),
        (b"", "no object to apply"),
        (b"# Nothing\n---\n", "no object to apply"),
        (
            b"apiVersion: v1\nkind: Pod\nmetadata: {name: ''}",
            "neither `metadata.name`",
        ),
        (
            b"apiVersion: v1\nkind: Pod\nmetadata: {name: a, labels: {n: 1}}",
            "put it in quotes",
        ),
        (b"a: 1\n  b: {{ replicas }}", "check the indentation"),
        ("a: {{ größe }}".as_bytes(), "ASCII names"),
        (b"a: {{ HOME }}", "unknown name `HOME`"),
        (b"a: {{ word | uper }}", "unknown filter `uper`"),
    ] {
        assert_one_error(&applying(manifest), &[explanation]);
    }
    assert_one_error(&Case::new(""), &["is empty"]);
    applying(HEAD)
        .file("v.yaml", "")
        .args(["--values", "v.yaml"])
        .validate()
        .exits(0)
        .says("sets no parameter");
}

#[test]
fn the_output_of_other_tools_is_a_manifest() {
    let clean = json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "a"}});
    for manifest in [
        format!("---\n# Source: chart/empty.yaml\n---\n{HEAD}---\n\n...\n"),
        format!("apiVersion: v1\nkind: List\nmetadata: {{resourceVersion: ''}}\nitems:\n- {clean}"),
        clean.to_string(),
        format!("{clean:#}").replace("  ", "\t"),
        "<<: {apiVersion: v1, kind: Pod}\nkind: ConfigMap\nmetadata: {name: a}".into(),
    ] {
        assert_eq!(
            objects(&applying(&manifest)),
            std::slice::from_ref(&clean),
            "{manifest}"
        );
    }
    assert_eq!(
        objects(&applying(HEAD.replace("name", "generateName")))[0]["metadata"],
        json!({"generateName": "a"})
    );
}

#[test]
fn a_folder_gives_its_manifests_in_the_order_of_their_names() {
    let mut case = with_steps("- apply: all");
    for name in ["2.yml", "1.yaml", "3.JSON", ".1.yaml", "notes.txt"] {
        case = case.file(
            &format!("all/{name}"),
            &HEAD.replace(": a}", &format!(": {name}}}")),
        );
    }
    let names: Json = objects(&case)
        .iter()
        .map(|object| object["metadata"]["name"].clone())
        .collect();
    assert_eq!(names, json!(["1.yaml", "2.yml", "3.JSON"]));
}

#[test]
fn scalars_are_read_as_kubectl_reads_them() {
    let case = applying(format!(
        "{HEAD}spec: {{defaultMode: 0744, x: \"0744\", flag: off, day: 2026-01-02, 010: 1.0}}"
    ));
    assert_eq!(
        objects(&case)[0]["spec"],
        json!({"defaultMode": 484, "x": "0744", "flag": false, "day": "2026-01-02", "010": 1})
    );
}

#[test]
fn a_string_parameter_arrives_as_that_string() {
    let file = applying(format!(
        "{HEAD}data:\n  bare: {{{{ word }}}}\n  quoted: '{{{{ word }}}}'\n"
    ));
    let inline = with_steps(
        "- apply:\n    apiVersion: v1\n    kind: ConfigMap\n    metadata: {name: a}\n    data: {bare: '{{ word }}', quoted: '{{ passed }}'}\n  with: {passed: '{{ word }}'}",
    );
    for text in [
        "8585",
        "no",
        "a: b",
        "",
        "null",
        "it's \"x\" # y",
        "a\nkind: Secret",
        "{{ 1 }}",
        "[1",
    ] {
        for case in [&file, &inline] {
            assert_eq!(
                objects(&case.clone().set("word", text))[0]["data"],
                json!({"bare": text, "quoted": text})
            );
        }
    }
}

#[test]
fn templates_keep_types_and_build_structure() {
    let spec = "spec:
  number: {{ replicas }}
  quoted: \"{{ replicas }}\"
  joined: x{{ replicas }}
  duration: {{ pause }}
  map: {{ sizes }}
  fallback: {{ unset | default(7) }}
  list:
  {% for i in range(replicas) %}{% if i > 0 %}
  - {{ i }}
  {% endif %}{% endfor %}
  {{# A comment #}}
  kept: '{% raw %}{{ .Value }}{% endraw %}'
";
    let expected = json!({"number": 3, "quoted": "3", "joined": "x3", "duration": "30s", "map": {"small": 1}, "fallback": 7, "list": [1, 2], "kept": "{{ .Value }}"});
    assert_eq!(
        objects(&applying(format!("{HEAD}{spec}")))[0]["spec"],
        expected
    );
}

#[test]
fn index_counts_from_one_and_a_count_without_it_is_warned_of() {
    let case = with_steps("- apply: m.yaml\n  count: 3");
    case.clone()
        .file("m.yaml", HEAD)
        .validate()
        .exits(0)
        .says("makes only one");
    let case = case.file("m.yaml", &HEAD.replace(": a}", ": 'a{{ index }}'}"));
    case.plan().exits(0).says("name: a1").lacks("warning");
}
