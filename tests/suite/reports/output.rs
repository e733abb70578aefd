//! Exports, and what happens to the text that a command prints.

use std::fs::{self, File};
use std::process::Stdio;

use super::case;
use crate::support::{Case, program};

#[test]
fn a_value_in_a_csv_export_is_one_cell_and_no_formula() {
    let case = case(
        r#"
        name: Cells
        params:
          values: ["=cmd()", "+a", "-1+1", "@x", "\t=1", "\r=1", " =1", 'a",=b', "a;=b", -1.5, "-2"]
        phases: [{phase: only, steps: [{check: 1 < 2}]}]
        exports: [{template: t.csv, to: out.csv}]
        "#,
    )
    .file(
        "t.csv",
        "{% for v in values %}{{ v }},\"{{ v }}\",x{{ v }},=A{{ 1 }}\n{% endfor %}",
    );
    case.run().exits(0);
    let mut reader = csv::ReaderBuilder::new();
    let reader = reader.has_headers(false).from_path(case.path("out.csv"));
    let rows: Vec<_> = reader.unwrap().into_records().flatten().collect();
    let expected = [
        "'=cmd()", "'+a", "'-1+1", "'@x", "'\t=1", "'\r=1", "' =1", "a\",=b", "a;=b", "-1.5", "-2",
    ];
    assert_eq!(rows.len(), expected.len());
    for (row, cell) in rows.iter().zip(expected) {
        let inner = format!("x{}", cell.trim_start_matches('\''));
        assert_eq!(*row, vec![cell, cell, &inner, "=A1"]);
    }
    let text = fs::read_to_string(case.path("out.csv")).unwrap();
    assert!(text.contains("\n\"a;=b\","), "{text}");
}

#[test]
fn a_name_in_an_exports_path_is_one_segment_and_a_parameter_may_be_a_folder() {
    let case = case(
        r#"
        name: ../scenario
        params: {folder: deep/er/still}
        variants: {../v: {}}
        phases:
          - {phase: ../../x, steps: [{record: {blank: '""'}}]}
          - {phase: .., steps: [{record: {blank: '""'}}]}
          - {phase: v1.2, steps: [{record: {blank: '""'}}]}
        exports:
          - {template: t.txt, per: phase, to: "{{ folder }}/{{ phase.name }}/f.txt"}
          - {template: t.txt, to: "{{ results.params.folder }}/{{ name }}/{{ variant }}.txt", with: {name: "{{ results.scenario }}"}}
          - {template: t.txt, to: "{{ results.phases[0].records.blank }}{{ run.folder }}/f.txt"}
        "#,
    )
    .file("t.txt", "{{ variant }} {{ results.phases[0].name }}");
    case.run().exits(0).says("wrote _/");
    for file in [
        "%2E%2E%2F%2E%2E%2Fx/f.txt",
        "%2E%2E/f.txt",
        "v1.2/f.txt",
        "%2E%2E%2Fscenario/%2E%2E%2Fv.txt",
    ] {
        let text = fs::read_to_string(case.path("deep/er/still").join(file));
        assert_eq!(text.expect(file), "../v ../../x");
    }
}

#[test]
#[cfg_attr(not(target_os = "linux"), ignore = "it needs /dev/full")]
fn a_full_disk_under_stdout_is_an_error_and_a_closed_pipe_is_not() {
    let case = Case::new("{name: S, phases: [{phase: only, steps: [{hold: 1s}]}]}");
    for arguments in [
        &["job", "scenario.yaml", "--image", "perfdsl"][..],
        &["plan", "scenario.yaml"],
        &["list"],
        &["schema"],
        &["completions", "bash"],
        &["--help"],
        &["--version"],
        &["run", "scenario.yaml", "--help"],
    ] {
        let printing_to = |stdout: Stdio| {
            let mut command = case.command(program());
            let output = command.args(arguments).stdout(stdout).output().unwrap();
            let stderr = String::from_utf8(output.stderr).unwrap();
            (
                output.status.code(),
                stderr.contains("cannot write to stdout"),
            )
        };
        let full = File::options().write(true).open("/dev/full").unwrap();
        assert_eq!(printing_to(full.into()), (Some(3), true), "{arguments:?}");
        let (_, closed) = std::io::pipe().unwrap();
        assert_eq!(
            printing_to(closed.into()),
            (Some(0), false),
            "{arguments:?}"
        );
    }
}
