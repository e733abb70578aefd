//! The scenarios in the binary, and the commands that show and copy them.

use std::fs;

use crate::support::{Case, repository};

/// An empty folder, with a cache of its own.
fn fresh() -> Case {
    let case = Case::empty();
    let cache = case.path(".cache");
    case.env("PERFDSL_CACHE", cache)
}

fn names(case: &Case) -> Vec<String> {
    let listing = case.perfdsl(&["list"]);
    let lines = listing.exits(0).stdout.lines();
    lines
        .filter(|line| line.starts_with(char::is_alphabetic))
        .map(String::from)
        .collect()
}

#[test]
fn every_scenario_is_listed_and_makes_a_copy_that_plans_the_same() {
    let (case, folder) = (fresh(), repository("scenarios").display().to_string());
    let found = case.perfdsl(&["validate", &folder]);
    let names = names(&case);
    assert_eq!(names.len(), found.exits(0).stdout.lines().count());
    for name in &names {
        found.says(&format!("ok {folder}/{name}.yaml"));
        let copy = format!("my copies, #1/{name} {{{{.yaml");
        case.perfdsl(&["init", &copy, "--from", name]).exits(0);
    }
    // The copies need nothing but their folder, where the schema is no scenario.
    fs::remove_dir_all(case.path(".cache")).unwrap();
    fs::rename(case.path("my copies, #1"), case.path("moved")).unwrap();
    let checked = case.perfdsl(&["validate", "moved"]);
    assert_eq!(checked.exits(0).stdout.lines().count(), names.len());
    let [original, copy] =
        ["hpa_behavior", "moved/hpa_behavior {{.yaml"].map(|file| case.perfdsl(&["plan", file]));
    assert_eq!(
        copy.exits(0)
            .stdout
            .replace("hpa_behavior___-files/scenarios/", ""),
        original.exits(0).stdout
    );
}

#[test]
fn a_new_scenario_runs_as_it_is() {
    let case = Case::empty().on_cluster();
    case.perfdsl(&["init", "scenario.yaml"]).exits(0);
    let header = "# yaml-language-server: $schema=scenario.schema.json\n";
    assert!(
        fs::read_to_string(case.path("scenario.yaml"))
            .unwrap()
            .starts_with(header)
    );
    let schema = fs::read_to_string(case.path("scenario.schema.json")).unwrap();
    assert_eq!(schema, case.perfdsl(&["schema"]).stdout);
    let outcome = case.clone().set("limit", "2m").run();
    assert_eq!(
        outcome.exits(0).phase("scale-up")["pod_latency"]["ready"]["count"],
        19
    );
    case.perfdsl(&["validate", "."]).exits(0).lacks(".json");
}

#[test]
fn init_overwrites_nothing() {
    for mine in ["a.yaml", "a-files/deployment.yaml"] {
        let case = fresh().file(mine, "mine");
        case.perfdsl(&["init", "a.yaml"])
            .exits(2)
            .says(&format!("`{mine}` exists already"));
        assert_eq!(fs::read_to_string(case.path(mine)).unwrap(), "mine");
        assert!(!case.path("scenario.schema.json").exists());
    }
    let case = fresh().file("scenario.schema.json", "mine");
    case.perfdsl(&["init", "a.yaml"])
        .exits(0)
        .says("kept `scenario.schema.json`");
    assert_eq!(
        fs::read_to_string(case.path("scenario.schema.json")).unwrap(),
        "mine"
    );
    case.perfdsl(&["init", "resize"]).exits(2).says("`--from`");
    case.perfdsl(&["init", "b.yaml", "--from", "resise"])
        .exits(2)
        .says("did you mean `resize`?");
}

#[test]
fn a_path_wins_over_a_name_and_a_near_miss_gets_a_suggestion() {
    let mine = "{name: Mine, phases: [{phase: p, steps: []}]}";
    let case = fresh()
        .file("quickstart", mine)
        .file("resize.yaml", mine)
        .file("bench.yaml", mine);
    case.perfdsl(&["plan", "quickstart"])
        .exits(0)
        .says("scenario Mine");
    case.perfdsl(&["validate", "resize"])
        .exits(0)
        .says("not your `resize.yaml`");
    for (typed, help) in [
        ("grove/resise", "the shipped `grove/resize`?"),
        ("scenarios/soak_churn.yaml", "the shipped `soak_churn`?"),
        ("bench", "did you mean `bench.yaml`?"),
        ("bensh.yaml", "did you mean `bench.yaml`?"),
        ("lib/placement", "`perfdsl list`"),
    ] {
        case.perfdsl(&["run", typed]).exits(2).says(help);
    }
}

#[test]
fn a_name_means_the_same_after_the_cache_is_changed() {
    let case = fresh();
    let before = case.perfdsl(&["plan", "quickstart"]);
    let root = case
        .path(".cache/shipped")
        .read_dir()
        .unwrap()
        .next()
        .unwrap()
        .unwrap()
        .path();
    fs::write(root.join("scenarios/quickstart.yaml"), "edited").unwrap();
    fs::remove_dir_all(root.join("fixtures")).unwrap();
    assert_eq!(
        case.perfdsl(&["plan", "quickstart"]).exits(0).stdout,
        before.stdout
    );
}

#[test]
fn help_with_a_file_lists_its_parameters() {
    let case = Case::new(
        "
        name: Help
        include: more.yaml
        params:
          size: {default: 3, min: 1, max: 9, env: SIZE, help: How big}
          token: {default: hunter2, choices: [hunter2], secret: true}
          mode: {choices: [a, b]}
        phases: [{phase: p, steps: []}]",
    )
    .file(
        "more.yaml",
        "params: {pause: {default: 90s, type: duration}}",
    );
    for line in [
        "run scenario.yaml --help",
        "run -h --set size=2 scenario.yaml",
        "plan scenario.yaml -h",
    ] {
        let help = case.perfdsl(&line.split(' ').collect::<Vec<_>>());
        help.exits(0).says("--variant").lacks("hunter2");
        let words = help.stdout.split_whitespace().collect::<Vec<_>>().join(" ");
        let rows = "pause duration 1m30s size int 3 SIZE >= 1, <= 9 How big \
                    token string <secret> <secret> mode string (required) a, b";
        assert!(words.ends_with(rows), "{help}");
    }
    case.perfdsl(&["run", "--help"])
        .exits(0)
        .lacks("PARAMETER ");
    case.perfdsl(&["run", "absent.yaml", "--help"])
        .exits(0)
        .says("Usage:")
        .says("cannot read");
}

#[test]
fn bash_completes_commands_and_flags() {
    let case = Case::empty();
    let script = case
        .perfdsl(&["completions", "bash"])
        .exits(0)
        .stdout
        .clone();
    let case = case.bytes("perfdsl.bash", script);
    let ask = ". ./perfdsl.bash; COMP_WORDS=(perfdsl run --sandb); COMP_CWORD=2; \
               _perfdsl perfdsl --sandb run; echo $COMPREPLY";
    let output = case.command("bash").args(["-c", ask]).output().unwrap();
    assert_eq!(output.stdout, b"--sandbox\n");
}
