//! HTML, JUnit XML and step summaries.

pub mod browser;
mod exploring;
mod output;
pub mod reader;
mod stored;
mod verdicts;

use std::fs;

use nix::sys::signal::Signal;
use serde_json::{Value as Json, json};

use crate::support::{Case, cluster};
use browser::Page;

const HOSTILE: &str = r#"</script></title></style><img src=x onerror=alert(1)>"'&amp;]]>|`{x}"#;

/// On the shared cluster, with `junit.xml` for all runs.
fn case(scenario: &str) -> Case {
    Case::new(scenario)
        .on_cluster()
        .fixture("deployment.yaml")
        .args([
            "--namespace",
            &cluster().namespace(),
            "--junit",
            "junit.xml",
        ])
}

/// A loopback server whose one counter rises with each request, and has a hostile label.
fn exporter() -> String {
    use std::io::{BufRead, BufReader, Write};
    let listener = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}/metrics", listener.local_addr().unwrap());
    std::thread::spawn(move || {
        for (count, mut stream) in listener.incoming().flatten().enumerate() {
            let head = BufReader::new(&stream).lines().map_while(Result::ok);
            head.take_while(|line| !line.is_empty()).for_each(drop);
            let label = Json::from(HOSTILE);
            let body = format!("# TYPE hits_total counter\nhits_total{{by={label}}} {count}\n");
            _ = write!(stream, "HTTP/1.1 200 OK\r\nconnection: close\r\n\r\n{body}");
        }
    });
    url
}

#[test]
fn a_failed_runs_reports_say_what_was_stuck_and_keep_hostile_text_as_text() {
    let scenario = json!({
        "name": HOSTILE,
        "params": {"note": format!("{HOSTILE}\u{1b}\u{ffff}"), "password": {"default": "hunter2", "secret": true}},
        "objects": {"web": {"kind": "Deployment", "name": "web"}},
        "metrics": {"app": {"url": exporter(), "sample": {"every": "50ms", "series": ["hits_total"]}}},
        "phases": [
            {"phase": format!("up {HOSTILE}"), "steps": [
                {"apply": "deployment.yaml", "with": {"name": "web", "replicas": 3}},
                {"wait": "count(pods where ready) == 3", "as": HOSTILE},
                {"wait": "count(app.hits_total) >= 8"},
                {"record": {"said": "note", "whispered": "password"}},
                {"warn": "count(pods) == 0", "as": "lenient"},
                {"check": "note == ''", "as": HOSTILE},
            ]},
            {"phase": "stuck", "steps": [
                {"apply": "deployment.yaml", "with": {"name": "lost", "replicas": 2, "node_selector": {"no": "node"}}},
                {"apply": "deployment.yaml", "with": {"name": "found", "replicas": 1}},
                {"wait": "count(pods where ready) == 4 and count(pods where .status.conditions[0].reason == 'Unschedulable') == 2"},
                {"wait": "ready(pods)", "timeout": "100ms"},
            ]},
        ],
    });
    let text = scenario.to_string().replace('\u{ffff}', "\\uffff");
    let case = case(&text)
        .file("summary.md", "earlier\n")
        .env("GITHUB_STEP_SUMMARY", "summary.md");
    let outcome = case.run();
    let result = outcome.exits(1).says("/report.html").result();
    let [pods, nodes] = [0, 1].map(|index| &result["counts"][index]["states"]);
    let last = |points: &Json| points.as_array().unwrap().last().unwrap()[1].clone();
    assert_eq!(
        ["existing", "scheduled", "ready"].map(|state| last(&pods[state])),
        [6, 4, 4]
    );
    assert!(last(&nodes["ready"]).as_u64() >= Some(30), "{nodes}");
    let bins = result["phases"][0]["pod_latency"]["ready"]["distribution"]
        .as_array()
        .unwrap();
    assert_eq!(bins.iter().flat_map(|bin| bin[1].as_u64()).sum::<u64>(), 3);

    let folder = &outcome.folders()[0];
    let selectors = [
        "main > :first-child",
        ".failure",
        ".caveats",
        ".timeline p",
        "figcaption",
        ".large pre",
        ".time path.c0",
    ];
    let page = Page::open(&folder.join("report.html"), "light", &selectors);
    page.is_sound()
        .shows("main > :first-child", &format!("failed {HOSTILE}"))
        .shows(".failure", "timed out after 100ms")
        .shows(".failure", "2 of the pods: Unschedulable")
        .shows(".caveats", "lenient")
        .shows(".timeline p", &format!("up {HOSTILE}"))
        .shows(".timeline p", "cut short")
        .shows(
            "figcaption",
            "pods existing peak 6 scheduled peak 4 ready peak 4",
        )
        .shows(
            "figcaption",
            &format!("app.hits_total per second by={HOSTILE}"),
        )
        .shows("figcaption", "ready n=3, 2 unfinished")
        .shows(".large pre", &format!(r"{HOSTILE}\u{{1b}}\u{{ffff}}"));
    // The axis goes to 6 pods, of which 4 became ready.
    let height = page.all(".time path.c0")[0]["height"].as_f64().unwrap();
    assert!((height - 66.67).abs() < 0.1, "{height}");
    let dark = Page::open(&folder.join("report.html"), "dark", &[]);
    assert_eq!(
        [&page.0["background"], &dark.0["background"]],
        ["rgb(244, 245, 247)", "rgb(15, 18, 23)"]
    );

    let selectors = ["parsererror", "testcase", "testcase:has(failure)"];
    let junit = Page::open(&case.path("junit.xml"), "light", &selectors);
    assert_eq!(
        (junit.all("parsererror").len(), junit.all("testcase").len()),
        (0, 4)
    );
    let failed = junit.all("testcase:has(failure)").iter();
    assert_eq!(
        Vec::from_iter(failed.map(|case| &case["attributes"]["name"])),
        ["verdict", &format!("up {HOSTILE}: check {HOSTILE}")]
    );
    let read = |path| fs::read_to_string(path).unwrap();
    assert_eq!(read(case.path("junit.xml")), read(folder.join("junit.xml")));
    let summary = read(case.path("summary.md"));
    assert!(
        summary.starts_with("earlier\n\n## ❌ ") && summary.contains("Unschedulable"),
        "{summary}"
    );
    for text in [
        summary,
        read(folder.join("junit.xml")),
        read(folder.join("report.html")),
    ] {
        assert!(!text.contains("hunter2"));
    }
}

#[test]
fn variants_get_a_page_of_just_their_runs() {
    let case = case(
        "
        name: Sizes
        params: {size: 1}
        variants: {small: {}, large: {size: 4}}
        phases:
          - phase: only
            steps: [{record: {doubled: size * 2}}, {check: size < 2}]
        ",
    );
    case.run().exits(1);
    let outcome = case.run();
    let page = outcome.stdout.rsplit("report: ").next().unwrap().trim();
    let page = Page::open(
        &case.path(page),
        "light",
        &["header", ".bars tr > *", ".why"],
    );
    page.is_sound()
        .shows("header", "failed Sizes 1 of 2 runs passed")
        .shows(".why", "expected size < 2");
    assert_eq!(
        page.texts(".bars tr > *"),
        ["", "small", "large failed", "doubled", "2", "8"]
    );
}

#[test]
fn an_ab_writes_its_comparison_and_a_regression_fails_in_junit() {
    let scenario = json!({
        "name": HOSTILE,
        "params": {"cost": 10, "note": "plain"},
        "gates": [{"figure": "spent"}],
        "phases": [{"phase": HOSTILE, "steps": [{"record": {"spent": "cost"}}, {"check": "note != ''"}]}],
    });
    let case = case(&scenario.to_string())
        .args([
            "--runs",
            "4",
            "--vs-set",
            "cost=20",
            "--vs-set",
            &format!("note={HOSTILE}"),
        ])
        .env("GITHUB_STEP_SUMMARY", "summary.md");
    let outcome = case.run();
    let last = outcome.exits(1).stdout.rsplit("report: ").next().unwrap();
    let written = case.path(last.lines().next().unwrap());
    let selectors = ["main > :first-child", ".card", ".c0 circle", ".c1 circle"];
    let page = Page::open(&written, "dark", &selectors);
    page.is_sound()
        .shows("main > :first-child", "regressed")
        .shows(".card", &format!("{HOSTILE} spent +100.0% regressed"));
    for (side, value, place) in [
        (".c0 circle", "10", "50.0%"),
        (".c1 circle", "20", "100.0%"),
    ] {
        let dots = &page.all(side)[..4];
        let is_right = |dot: &Json| dot["text"] == value && dot["attributes"]["cx"] == place;
        assert!(dots.iter().all(is_right), "{dots:?}");
    }
    let read = |name| fs::read_to_string(case.path(name)).unwrap();
    assert!(read("junit.xml").contains(r#"type="regressed""#));

    let sides = ["a", "b"].map(|side| written.with_file_name(side).display().to_string());
    let again = case.perfdsl(&[
        "compare",
        &sides[0],
        &sides[1],
        "--format",
        "json",
        "--html",
        "new/c.html",
    ]);
    assert!(serde_json::from_str::<Json>(&again.exits(1).stdout).is_ok());
    assert!(read("new/c.html").contains("<title>regressed: "));
    assert_eq!(read("summary.md").matches("\n**regressed**: ").count(), 2);
    case.perfdsl(&["report", written.parent().unwrap().to_str().unwrap()])
        .exits(0);
    let all = fs::read_to_string(written.with_file_name("report.html")).unwrap();
    assert!(all.contains("<title>regressed: "));
    assert!(all.contains("<b>a #4</b>") && all.contains("<b>b #1</b>"));
}

const LINGERING: &str = "
    name: Lingering
    phases:
      - phase: first
        steps: [check: 1 < 2]
      - phase: second
        steps: [hold: 1h]
    timeout: 2h
";

#[test]
fn an_interrupted_or_killed_run_is_no_pass_in_junit() {
    for (signal, status) in [
        (Signal::SIGINT, "interrupted"),
        (Signal::SIGKILL, "unfinished"),
    ] {
        let case = case(LINGERING).file("junit.xml", "an earlier pass");
        let mut running = case.spawn();
        running.wait_for("phase second");
        running.signal(signal);
        running.wait();
        let junit = || fs::read_to_string(case.path("junit.xml")).unwrap();
        assert!(junit().contains("<error "), "{}", junit());
        case.perfdsl(&["report", "--junit", "junit.xml"]).exits(0);
        assert!(
            junit().contains(&format!("type=\"{status}\"")),
            "{}",
            junit()
        );
        let page = fs::read_to_string(case.path("results/report.html")).unwrap();
        assert!(page.contains(&format!("<title>{status}: Lingering")));
    }
}

#[test]
fn a_report_that_cannot_be_written_is_said_and_costs_no_results() {
    let case = case(
        r#"
        name: Taken
        phases:
          - phase: only
            steps: [exec: [sh, -c, 'echo mine > "$0/report.html"', "{{ run.folder }}"]]
        "#,
    )
    .env("GITHUB_STEP_SUMMARY", "gone/summary.md");
    let outcome = case.run();
    outcome
        .exits(0)
        .says("its own `report.html`")
        .says("warning: cannot write `gone/summary.md`");
    let folder = &outcome.folders()[0];
    case.perfdsl(&["report", folder.to_str().unwrap()])
        .exits(2)
        .says("`--html`");
    assert_eq!(
        fs::read_to_string(folder.join("report.html")).unwrap(),
        "mine\n"
    );
    case.perfdsl(&["run", "scenario.yaml", "--junit", "scenario.yaml/junit.xml"])
        .exits(2)
        .says("cannot write `scenario.yaml/junit.xml`");
}
