use super::by_group;
use crate::leaks::{assert_check, case, ok, serve};

/// Each request for `/work` makes one fast GET and one slow `<b>"`. PUT never happens.
fn source() -> String {
    let mut done = 0;
    serve(move |head| {
        done += u32::from(head.starts_with("GET /work"));
        let mut text = String::from("# TYPE call_seconds histogram\n");
        for (verb, fast, all) in [("GET", done, done), ("PUT", 0, 0), (r#"<b>\""#, 0, done)] {
            for (bound, count) in [("1", fast), ("10", all), ("+Inf", all)] {
                text += &format!("call_seconds_bucket{{verb=\"{verb}\",le=\"{bound}\"}} {count}\n");
            }
            text += &format!(
                "call_seconds_sum{{verb=\"{verb}\"}} 0\ncall_seconds_count{{verb=\"{verb}\"}} {all}\n"
            );
        }
        text += &format!(
            "# TYPE calls_total counter\ncalls_total{{verb=\"GET\",code=\"200\"}} {}\n\
             calls_total{{verb=\"GET\",code=\"500\"}} {done}\ncalls_total{{verb=\"PUT\",code=\"200\"}} 7\n\
             # TYPE depth gauge\ndepth{{queue=\"a\"}} {done}\ndepth{{queue=\"\"}} 5\n\
             # TYPE workers gauge\nworkers 2\n# TYPE many gauge\n",
            3 * done
        );
        text.extend((0..1001).map(|id| format!("many{{id=\"{id}\"}} 1\n")));
        ok(text)
    })
}

#[test]
fn each_group_of_series_is_judged_and_only_the_idle_are_left_out() {
    let scenario = r#"
        name: Series
        params: {url: ""}
        metrics:
          app: {url: "{{ url }}/metrics", sample: {every: 1s, series: [depth]}}
        phases:
          - repeat: 2
            as: round
            phases:
              - phase: round-{{ round }}
                steps:
                  - http: "{{ url }}/work"
                  - record: {deepest: max(app.depth)}
                    by: queue
                  - scrape: app
                  - record:
                      calls: delta(app.calls_total)
                      failing: delta(app.calls_total{code="500"}) / delta(app.calls_total)
                      per_worker: calls / last(app.workers)
                      slowest: max(app.call_seconds)
                    by: [verb]
                  - record: {coded: delta(app.calls_total)}
                    by: [verb, code]
          - phase: judge
            steps:
              - http: "{{ url }}/work"
              - scrape: app
              - record: {rounds: sum(calls), largest: max(coded)}
                by: [verb]
              - record: {rises: trend(deepest)}
                by: [queue]
              - {check: 'p99(app.call_seconds) <= 1s', by: [verb], as: one-limit}
              - {check: 'p99(app.call_seconds) <= if(group.verb == "GET", 1s, 10s)', by: [verb], as: own-limit}
              - {check: 'delta(app.calls_total) > 0', by: [verb], as: idle-is-zero}
              - {check: 'p99(app.call_seconds{verb="PUT"}) < 1s', by: [verb], as: no-group}
              - {check: 'p99(app.call_seconds) < 1h', by: [verb, verbs], as: misspelt}
              - {check: 'last(app.many) == 1', by: [id], as: too-many}
              - {check: 'coded.GET["500"] == 1 and count(coded) == 3', as: as-a-map}
    "#;
    let outcome = case(scenario).set("url", source()).run();
    let (result, round, judge) = (
        outcome.exits(1).result(),
        outcome.phase("round-2"),
        outcome.phase("judge"),
    );
    for (phase, record, values) in [
        (&round, "deepest", &["=5", "a=2"][..]),
        (&round, "calls", &["GET=4", "PUT=0"]),
        (&round, "failing", &["GET=0.25"]),
        (&round, "per_worker", &["GET=2", "PUT=0"]),
        (&round, "slowest", &["<b>\"=10", "GET=1"]),
        (&judge, "rounds", &["GET=8", "PUT=0"]),
        (&judge, "largest", &["GET=3", "PUT=0"]),
        (&judge, "rises", &["=0", "a=1"]),
    ] {
        assert_eq!(by_group(phase, record), values, "{record}");
    }
    for (name, passed, words) in [
        (
            "one-limit",
            false,
            r#"1 of 2 groups failed: {verb="<b>\""}"#,
        ),
        ("own-limit", true, "2 groups passed"),
        ("idle-is-zero", false, r#"{verb="PUT"}"#),
        ("no-group", false, "no data: there is no group"),
        ("misspelt", false, "has `verbs`"),
        ("too-many", false, "over the limit of 1000 groups"),
        ("as-a-map", true, ""),
    ] {
        assert_check(&result, name, passed, words);
    }
    let page = std::fs::read_to_string(outcome.folders()[0].join("report.html")).unwrap();
    assert!(page.contains("<td>&lt;b&gt;&quot;</td>") && !page.contains("<b>\""));
}
