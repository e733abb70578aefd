//! What `validate` says of each scenario in `tests/cases/diagnostics/*/`, compared whole with the
//! `.stderr` file beside it. `PERFDSL_UPDATE=1` writes those files anew.

use std::fs;
use std::path::{Path, PathBuf};

use crate::support::{Case, program, repository};

fn entries(folder: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    fs::read_dir(folder)
        .unwrap()
        .map(|entry| entry.unwrap().path())
}

fn validate(scenario: &Path) -> String {
    let (case, folder) = (Case::empty(), scenario.parent().unwrap());
    let mut command = case.command(program());
    command.current_dir(folder).arg("validate");
    let output = command.arg(scenario.file_name().unwrap()).output().unwrap();
    let is_valid = folder.ends_with("warnings");
    assert_eq!(
        (output.status.code(), output.stdout.is_empty()),
        (Some(if is_valid { 0 } else { 2 }), !is_valid),
        "{scenario:?}"
    );
    String::from_utf8(output.stderr).unwrap()
}

#[test]
fn each_mistake_gets_exactly_its_message() {
    let files = entries(&repository("tests/cases/diagnostics")).flat_map(|group| entries(&group));
    let scenarios = Vec::from_iter(files.filter(|path| path.extension() == Some("yaml".as_ref())));
    assert!(!scenarios.is_empty());
    let mut differences = String::new();
    for scenario in scenarios {
        let (actual, golden) = (validate(&scenario), scenario.with_extension("stderr"));
        if std::env::var_os("PERFDSL_UPDATE").is_some() {
            fs::write(&golden, &actual).unwrap();
        }
        let expected = fs::read_to_string(&golden).unwrap_or_default();
        if actual != expected {
            differences += &format!("--- {golden:?} has\n{expected}--- but now it is\n{actual}\n");
        }
    }
    assert!(
        differences.is_empty(),
        "{differences}If that is meant, run this test with PERFDSL_UPDATE=1."
    );
}
