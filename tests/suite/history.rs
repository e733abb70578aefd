//! `--label`, `history`, and an A/B under `git bisect run`.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use serde_json::{Value as Json, json};

use crate::reports::browser::Page;
use crate::support::{Case, Running, program, repository};

const RECORDER: &str = "
    name: Nightly
    gates: [{figure: cost}]
    phases: [{phase: work, steps: [{record: {cost: 100}}]}]
";

#[test]
fn labelled_runs_have_a_history_that_names_the_step() {
    let labels = ["--label", "commit=first", "--label", "note=a b=<i>"];
    let case = Case::new(RECORDER).on_cluster().args(labels);
    let real = case.clone().args(["-n", "default"]).run().exits(0).result();
    assert_eq!(
        real["labels"],
        json!({"commit": "first", "note": "a b=<i>"})
    );
    let mut case = case;
    for night in 1..=30 {
        let mut run = real.clone();
        let cost = if night > 24 { 130 } else { 100 } + night * 7 % 5;
        run["run_id"] = json!(format!("night-{night}"));
        run["started"] = json!(format!("2026-03-{night:02}T02:00:00Z"));
        run["labels"]["commit"] = json!(format!("c{night}"));
        run["phases"][0]["records"]["cost"] = json!(cost);
        // By their names, the folders are in another order than by their start.
        let half = if night > 24 { "late" } else { "early" };
        let folder = format!("nightly/{half}/#{night} 100%");
        case = case.bytes(&format!("{folder}/results.json"), run.to_string());
        case = case.bytes(&format!("{folder}/report.html"), format!("night {night}"));
    }
    let history = |flags: &[&str]| case.perfdsl(&[&["history", "nightly"], flags].concat());
    history(&[])
        .exits(1)
        .says("worse from 102 to 131.5")
        .says("before  2026-03-24 02:00  night-24  commit=c24")
        .says("after   2026-03-25 02:00  night-25  commit=c25");
    let stored: Json = serde_json::from_str(&history(&["--format=json"]).stdout).unwrap();
    let step = &stored["benchmarks"][0]["figures"][0]["steps"][0];
    assert_eq!(json!([step["before"], step["after"]]), json!([23, 24]));

    let file = case.path("nightly/history.html");
    let page = Page::open(&file, "light", &["h1", ".step", ".step a", "circle"]);
    page.is_sound().shows("h1", "regressed");
    page.shows(".step", "night-25 commit=c25 note=a b=<i>");
    assert!(page.all("circle").len() >= 30);
    let link = page.all(".step a")[1]["attributes"]["href"]
        .as_str()
        .unwrap();
    assert!(!link.contains(['#', ' ']), "{link}");
    let target = percent_encoding::percent_decode_str(link).decode_utf8_lossy();
    let target = fs::read_to_string(file.with_file_name(&*target));
    assert_eq!(target.unwrap(), "night 25");

    case.perfdsl(&["history", "nightly/early"]).exits(0);
    history(&["--min-effect", "50%"]).exits(0);
    history(&["--since", "2026-03-10"]).exits(1).says("21 runs");
    history(&["--since", "night-25"]).exits(4).says("in 6 runs");
    history(&["--since", "2030-01-01"]).exits(2).says("no run");
    history(&["--since", "yesterday"]).exits(2).says("a date");
    history(&["--variant", "big"]).exits(2).says("no variants");
    case.perfdsl(&["compare", "nightly/early", "nightly/late"])
        .exits(1)
        .lacks("differ");
    let case = case.bytes("nightly/early/cut/results.json", "{");
    let case = case.bytes("nightly/early/history.html", "mine");
    let outcome = case.perfdsl(&["history", "nightly/early"]);
    outcome.exits(4).says("is cut short").says("and is kept");
}

#[test]
fn a_job_passes_its_labels_on_and_a_bad_key_is_refused() {
    let case = Case::new(RECORDER);
    let job = |label| case.perfdsl(&["job", "scenario.yaml", "--label", label]);
    job("commit=$(a)").exits(0).says("--label=commit=$$(a)");
    job("two words=x").exits(2).says("starts with a letter");
    job("commit").exits(2).says("expected a key");
}

/// What a build leaves is a manifest. Its figure is a number in that, so no verdict needs a clock.
const BISECTED: &str = r#"
    name: Bisected
    params: {build: good.yaml}
    objects: {built: {kind: ConfigMap, name: built}}
    gates: [{figure: cost}]
    phases:
      - phase: work
        steps:
          - apply: "{{ build }}"
          - check: built.data.works == "yes"
          - record: {cost: quantity(built.data.cost)}
"#;

fn controller(cost: u32, works: &str) -> String {
    let data = json!({"cost": cost.to_string(), "works": works});
    json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "built"}, "data": data})
        .to_string()
}

#[test]
fn the_guides_script_bisects_a_repository_and_blames_only_the_slow_commit() {
    let guide = fs::read_to_string(repository("docs/guides/history.md")).unwrap();
    let mut blocks = guide.split("```").filter_map(|of| of.strip_prefix("sh\n"));
    let script = blocks.find(|block| block.starts_with("#!/bin/sh")).unwrap();
    let folder = Path::new(&program()).parent().unwrap().to_owned();
    let path = format!("{}:{}", folder.display(), std::env::var("PATH").unwrap());
    let case = Case::new(BISECTED)
        .on_cluster()
        .bytes("bisect.sh", script)
        .bytes("good.yaml", controller(10, "yes"))
        .env("PATH", path)
        .env("GIT_CONFIG_GLOBAL", "/dev/null")
        .env("GIT_CONFIG_NOSYSTEM", "1");
    fs::set_permissions(case.path("bisect.sh"), PermissionsExt::from_mode(0o755)).unwrap();
    let git = |arguments: &[&str]| {
        let mut git = case.command("git");
        git.args(["-c", "user.name=test", "-c", "user.email=test@example.com"]);
        git.args(["-C", "repository"]).args(arguments);
        Running::start(&mut git, case.clone()).wait()
    };
    fs::create_dir(case.path("repository")).unwrap();
    git(&["init"]).exits(0);
    // The first commit that git tries is the middle one.
    let commits = [
        ("first", controller(10, "yes")),
        ("harmless", controller(10, "yes")),
        ("also harmless", controller(10, "yes")),
        ("fails its check", controller(10, "no")),
        ("mended", controller(10, "yes")),
        ("slow", controller(20, "yes")),
        ("last", controller(20, "yes")),
    ];
    for (subject, source) in commits {
        fs::write(case.path("repository/controller.yaml"), source).unwrap();
        git(&["add", "."]).exits(0);
        git(&["commit", "--allow-empty", "-m", subject]).exits(0);
    }
    git(&["tag", "latest"]).exits(0);
    let namespace = crate::support::cluster().namespace();
    let bisect = |build: &str, more: &str| {
        git(&["bisect", "start", "latest", "latest~6"]).exits(0);
        let flags = format!(
            "../scenario.yaml -n {namespace} --out ../results --runs 4 --vs-set build=new.yaml {more}"
        );
        let mut line = vec!["bisect", "run", "../bisect.sh", build];
        line.extend(flags.split_whitespace());
        (git(&line), git(&["bisect", "log"]))
    };
    let build = "cp controller.yaml ../new.yaml";

    let (run, log) = bisect(build, "");
    run.exits(0)
        .says("inconclusive")
        .says("no regression")
        .says("B is worse");
    let marks = |log: &str| -> Vec<String> {
        let marks = log.lines().filter_map(|line| line.strip_prefix("# "));
        let marks = marks.filter_map(|line| line.split_once(": [").zip(line.split_once("] ")));
        Vec::from_iter(marks.map(|((mark, _), (_, subject))| format!("{mark}: {subject}")))
    };
    let found = marks(&log.stdout);
    assert_eq!(found[2], "skip: fails its check", "{log}");
    assert_eq!(found[found.len() - 1], "first bad commit: slow", "{log}");
    let labels = run.results()[0]["labels"].to_string();
    assert!(labels.contains("commit"), "{labels}");

    let (run, log) = bisect("false", "");
    run.says("only 'skip'ped commits left");
    assert!(!log.stdout.contains("# first bad commit"), "{log}");

    // Bad usage exits with 2, which git itself would take for a bad commit.
    let (run, log) = bisect(build, "--set nothing=1");
    assert_ne!(run.code, 0, "{run}");
    assert_eq!(marks(&log.stdout), ["bad: last", "good: first"], "{log}");
}
