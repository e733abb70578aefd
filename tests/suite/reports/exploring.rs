//! What a reader sees and does on a page.

use std::fs;

use serde_json::{Value as Json, json};

use super::reader::Reader;
use super::{HOSTILE, case};
use crate::support::Case;

const MIB: u32 = 1 << 20;

fn at(second: u32) -> String {
    let (hour, minute) = (second / 3600, second / 60 % 60);
    format!("2026-01-01T{hour:02}:{minute:02}:{:02}Z", second % 60)
}

/// Rounds of two phases of ten seconds. The heap grows by a MiB every ten seconds, after the first round.
fn soak(rounds: u32) -> Json {
    let phase = |index: u32| {
        let round = index / 2 + 1;
        json!({
            "name": format!("{}-{round}", ["up", "down"][index as usize % 2]),
            "loop": {"round": round}, "started": at(10 * index), "seconds": 10,
            "milestones": [{"name": "settled", "seconds": 4}],
            "records": {"heap": (1000 + index) * MIB},
        })
    };
    let heap = (0..=10).map(|tick: u32| (10 * tick, (1000 + tick.saturating_sub(2)) * MIB));
    json!({
        "format": 1, "run_id": "r", "scenario": "Soak", "status": "passed",
        "started": at(0), "seconds": 20 * rounds,
        "phases": Vec::from_iter((0..2 * rounds).map(phase)),
        "series": {"heap": {"unit": "bytes", "values": Vec::from_iter((0..2 * rounds).map(|n| (1000 + n) * MIB))}},
        "counts": [{"selection": "pods", "states": {"ready": [[0, 0], [24, 7], [34, 0], [44, 90]]}}],
        "sampled": [
            {"source": "app", "name": "heap_bytes", "kind": "gauge", "labels": {"by": HOSTILE}, "points": Vec::from_iter(heap)},
            {"source": "app", "name": "process_cpu_seconds_total", "kind": "counter",
             "points": Vec::from_iter((0..=10).map(|tick| (10 * tick, 2.5 * f64::from(tick))))},
        ],
        "requests": {"total": 75, "by_status": {"200": 44, "201": 31}},
    })
}

fn reported(results: &Json) -> Case {
    let case = Case::empty().bytes("run/results.json", results.to_string());
    case.perfdsl(&["report", "run"]).exits(0);
    case
}

#[test]
fn one_cursor_and_one_zoom_serve_all_charts_by_mouse_and_by_keyboard() {
    let mut results = soak(5);
    results["trends"] = json!(["heap"]);
    let trial = json!({"value": 40, "finding": "passed", "started": at(40), "seconds": 10});
    results["searches"] = json!([{"variable": "qps", "trials": [trial]}]);
    let case = reported(&results);
    let mut reader = Reader::new(1100);
    reader.open(&case.path("run/report.html"));
    let (pods, heap) = (".time figure .plot", ".time figure:nth-of-type(2)");
    let readouts = |reader: &mut Reader| {
        let all = reader.sees(".time .readout");
        Vec::from_iter(
            all.iter()
                .map(|text| text.split_once(' ').unwrap().1.to_owned()),
        )
    };

    reader.hover(pods, 0.29);
    let heap_is = format!("● by={HOSTILE} 1001MiB");
    assert_eq!(
        readouts(&mut reader),
        ["up-2", "● ready 7", &heap_is, "● 0.25 cores"]
    );

    reader.drag(pods, 0.205, 0.395);
    assert_eq!(reader.sees(".in-view h3"), ["up-2 10s", "down-2 10s"]);
    assert_eq!(
        reader.sees(&format!("{heap} text.x")),
        ["25s", "30s", "35s"]
    );
    // The 90 pods that come later no longer flatten these 7.
    assert_eq!(
        reader.sees(".time figure text.y")[..5],
        ["0", "2", "4", "6", "8"]
    );

    reader.press(&["Escape", "Home", "ArrowRight"]);
    reader.shows(".time .readout", "24s up-2 ● settled, 4s into the phase");
    reader
        .press(&["Enter"])
        .shows(".toolbar output", "up-2: 20s to 30s");
    reader.shows(".in-view", "settled at 4s into the phase heap 1002MiB");
    reader
        .press(&["r"])
        .shows(".toolbar output", "round = 2: 20s to 40s");
    reader.click("button", "Next");
    assert_eq!(reader.sees(".in-view h3"), ["up-3 10s", "down-3 10s"]);
    reader.click("button", "Reset zoom").click("rect.bar", "");
    reader.shows(".toolbar output", "up-1: 0s to 10s");
    reader
        .click("button", "Whole round")
        .shows(".in-view", "down-1");
    reader
        .click(".search a", "trial 1")
        .shows(".toolbar output", "40s to 50s");

    reader
        .go_to("round = 4")
        .click(&format!("{heap} button"), "Fit axis");
    reader.shows(&format!("{heap} .slope"), "slope +360MiB an hour");
    assert_eq!(reader.sees(&format!("{heap} text.y"))[0], "996MiB");

    reader
        .turn_scripts_off()
        .open(&case.path("run/report.html"));
    assert!(reader.sees("button, input").is_empty());
    assert_eq!(reader.sees(".growth text.y")[0], "996MiB");
    reader
        .shows(".growth", "slope +1MiB a round")
        .shows(".time figcaption", "1000MiB to 1008MiB")
        .shows(".timeline p", "settled at 24s (4s into the phase)")
        .shows(".note", "200 ×44, 201 ×31");
}

#[test]
fn any_round_of_a_very_long_run_can_be_seen_whole_on_a_page_that_stays_small() {
    let mut results = soak(1500);
    results["phases"][2001]["checks"] = json!([{"expression": "a < 2", "actual": "a = 3"}]);
    results["status"] = "failed".into();
    results["counts"][0]["thinned"] = true.into();
    let case = reported(&results);
    let mut reader = Reader::new(1100);
    reader.open(&case.path("run/report.html"));
    reader.click(".failure a", "in down-1001");
    reader.shows(".in-view", "down-1001 10s ✗ a < 2 a = 3");
    reader.go_to("round = 1234");
    assert_eq!(reader.sees(".in-view h3"), ["up-1234 10s", "down-1234 10s"]);
    assert_eq!(reader.sees(".timeline text.x")[..2], ["6h51m", "6h51m05s"]);
    reader.hover(".time figure .plot", 0.5);
    reader
        .shows(".readout", "not kept")
        .shows(".slope", "extremes of each 1m00s");
    // Drawn one by one, the bars and the milestones would be 6,000.
    reader.click("button", "Reset zoom");
    assert!(reader.sees(".timeline rect, .timeline circle").len() < 2100);
}

#[test]
fn among_thirty_runs_on_a_phone_the_failures_come_first_and_each_leads_to_its_page() {
    let mut case = Case::empty();
    for night in 1..=30 {
        let mut results = soak(1);
        results["run_id"] = format!("r{night}").into();
        results["started"] = at(night).into();
        results["params"] = json!({"sizes": Vec::from_iter(0..300)});
        results["counts"][0]["states"]["ready"] = json!([[0, 0], [5, night]]);
        if night % 2 == 0 && night < 28 {
            results["status"] = "error".into();
            results["error"] = format!("it broke in night {night}").into();
        }
        let folder =
            format!("all/nightly #{night}, with_a_name_that_a_pipeline_made_much_too_long/run");
        case = case.bytes(&format!("{folder}/results.json"), results.to_string());
    }
    case.perfdsl(&["report", "all"]).exits(0);
    let mut reader = Reader::new(400);
    reader
        .open(&case.path("all/report.html"))
        .has_no_dead_link();
    let statuses = reader.sees(".run > summary .status");
    assert_eq!(statuses, [&["error"; 13][..], &["passed"; 17]].concat());
    let chart = "section > .card.time";
    assert_eq!(reader.sees(&format!("{chart} path")).len(), 30);
    reader
        .hover(&format!("{chart} .plot"), 0.25)
        .shows(".readout", "and 22 more");
    reader.shows(&format!("{chart} figcaption"), "nightly #30");
    let [name, table] = [".bars tr + tr th", ".wide:has(.bars)"].map(|it| reader.find(it, "")[2]);
    assert!(name < table / 2.0, "{name} of {table}");

    // The page holds this one only in brief.
    reader
        .click(".run .why", "night 2")
        .shows(".failure", "it broke in night 2");
    reader.follow(".run a", "its page").shows("header", "r2");
    assert!(reader.find(".large", "sizes")[3] < 80.0);
    reader
        .click(".large summary", "")
        .shows(".large pre", "298, 299");
    assert_eq!(
        reader.ask("document.documentElement.scrollWidth <= 400"),
        true
    );
}

#[test]
fn a_run_shows_while_it_goes_on_and_then_gives_units_operands_slow_objects_and_its_files() {
    let case = case(
        r#"
        name: Watched
        params: {delay: 300ms, wanted: 5, allowed: 9}
        define: {enough: wanted >= allowed}
        metrics:
          api: {path: /metrics, sample: {every: 3s, series: [process_resident_memory_bytes]}}
        phases:
          - phase: up
            steps:
              - {apply: deployment.yaml, with: {name: web, replicas: 7}}
              - {wait: count(pods where ready) == 7, as: running}
              - {apply: deployment.yaml, with: {name: lost, replicas: 1, node_selector: {no: node}}}
              - wait: count(pods) == 8 and count(api.process_resident_memory_bytes) >= 2
              - exec: [sh, -c, 'for i in $(seq 3000); do [ -e go-on ] && exit; sleep 0.1; done; exit 1']
                timeout: 5m
              - scrape: api
              - record:
                  memory: last(api.process_resident_memory_bytes)
                  each: memory / count(pods)
                  in_mib: memory / 1Mi
                  cpu: rate(api.process_cpu_seconds_total)
                  calls: rate(api.apiserver_request_total)
                  rise: trend(api.process_resident_memory_bytes)
              - check: memory > 0
              - warn: count(pods) == 8
              - check: enough
              - check: if(count(pods) > 0, count(pods where ready) >= allowed, true)
        "#,
    );
    let mut running = case.spawn();
    let folder = || {
        Some(
            fs::read_dir(case.path("results"))
                .ok()?
                .next()?
                .ok()?
                .path(),
        )
    };
    running.wait_until("a snapshot with the milestone", |_| {
        let snapshot = folder().and_then(|it| fs::read_to_string(it.join(".snapshot.json")).ok());
        snapshot.is_some_and(|text| text.contains(r#""name":"running""#))
    });
    let (folder, mut reader) = (folder().unwrap(), Reader::new(1100));
    case.perfdsl(&["report", folder.to_str().unwrap()]).exits(0);
    reader
        .open(&folder.join("report.html"))
        .shows(".caveats", "still going on")
        .shows(".timeline p", "under way")
        .shows(".timeline p", "running at")
        .shows("figcaption", "ready peak 7")
        .shows("figcaption", "api.process_resident_memory_bytes");

    fs::write(case.path("go-on"), "").unwrap();
    let outcome = running.wait();
    outcome
        .exits(1)
        .lacks("its own `report.html`")
        .says("MiB\n  each")
        .says(" cores\n")
        .says("○ (no warning) count(pods) == 8")
        .says("wanted = 5, allowed = 9")
        .says("count(pods where ready) = 7, allowed = 9");
    let result = outcome.result();
    let units = ["memory", "each", "in_mib", "cpu", "calls", "rise"];
    assert_eq!(
        json!(units.map(|name| &result["series"][name]["unit"])),
        json!(["bytes", "bytes", null, "cores", "1/s", "bytes"])
    );
    // The first is the pod that is still waiting. The next is slower than the median of the others.
    let (phase, slowest) = (&result["phases"][0], &result["phases"][0]["slowest"][1]);
    let seconds = |json: &Json| json.as_f64().unwrap();
    let took = seconds(&slowest["states"]["ready"]) - seconds(&slowest["states"]["created"]);
    assert!(
        (took - seconds(&slowest["seconds"])).abs() < 1e-5,
        "{slowest}"
    );
    assert!(took > seconds(&phase["pod_latency"]["ready"]["p50"]) - 1e-5);
    assert!(!folder.join(".snapshot.json").exists());
    reader
        .open(&folder.join("report.html"))
        .has_no_dead_link()
        .shows("header", "1 of 3 checks passed")
        .shows(".failure", "saw wanted = 5, allowed = 9")
        .shows(".pairs", "delay 300ms")
        .shows(".time .slope", "an hour")
        .shows(
            ".slowest",
            "slowest of pods took created scheduled ready lost-",
        )
        .shows(".slowest tr", "not reached not reached")
        .shows(".slowest tr", slowest["name"].as_str().unwrap());
    assert_eq!(reader.sees(".phase .rule > span"), ["✓", "○", "✗", "✗"]);
    assert_eq!(reader.sees(".slowest tr").len(), 7);
    reader.click(".failure summary", "Diagnostics");
    reader
        .follow(".failure a", "object.json")
        .shows("body", "Unschedulable");
}

#[test]
fn a_comparison_keeps_units_and_leads_to_each_of_its_runs() {
    let mut case = Case::empty();
    for (side, delay) in [("a", 0.3), ("b", 1.5)] {
        for number in 1..=3 {
            let (mut results, id) = (soak(1), format!("{side}{number}"));
            results["run_id"] = id.clone().into();
            results["started"] = at(number).into();
            results["params"] = json!({"delay": delay});
            results["durations_in_params"] = json!(["delay"]);
            results["status"] = if id == "b3" { "failed" } else { "passed" }.into();
            case = case.bytes(&format!("{side}/{id}/results.json"), results.to_string());
        }
    }
    case.perfdsl(&["report", "b"]).exits(0);
    case.perfdsl(&["compare", "a", "b", "--html", "pages/ab.html"])
        .says("`delay`: 300ms in A, 1.5s in B")
        .says("1001MiB");
    let mut reader = Reader::new(1100);
    reader.open(&case.path("pages/ab.html")).has_no_dead_link();
    assert_eq!(
        reader.sees(".runs"),
        ["Runs of A: #1 #2 #3", "Runs of B: #3 failed #1 #2"]
    );
    reader.follow(".runs a", "failed").shows("header", "b3");
}
