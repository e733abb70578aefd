//! `random`, `choice` and `random_text`, and the seed that they draw from.

use std::collections::HashSet;

use serde_json::Value as Json;

use crate::support::{Case, Outcome};

/// Its rounds finish in an order that depends on `lag`.
pub const DRAWS: &str = r#"
    name: Draws
    params: {lag: {default: 0s, type: duration}, pauses: [1ms, 2ms]}
    define:
      size: random(1, 1000000000)
    objects:
      maps: {kind: ConfigMap, labels: drawn}
    phases:
      - phase: draw
        steps:
          - repeat: 3
            as: round
            concurrency: 3
            steps:
              - hold: lag * (3 - round)
              - hold: choice(pauses)
              - count: 4
                rate: random(500, 600)/s
                apply:
                  apiVersion: v1
                  kind: ConfigMap
                  metadata: {name: "m-{{ round }}-{{ index }}", labels: {drawn: "yes"}}
                  data:
                    words: "{{ size }} {{ random(1, 1000000000) }} {{ random(1, 1000000000) }} {{ random_text(20) }} {{ random('1s', '1h') }}"
          - patch: maps
            merge: {data: {own: "{{ random(0.0, 1.0) }} {{ random_text(20) }}"}}
          - each: maps
            as: map
            steps:
              - record: {words: map.data.words + " " + map.data.own}
          - repeat: 60
            steps:
              - record: {die: 'random(1, 3)', tier: 'choice(["a", "b"])', pause: 'random(1s, 2s)'}
          - check: min(die) == 1 and max(die) == 3 and min(pause) >= 1s and max(pause) <= 2s
          - record: {some: 'count(maps where random(1, 2) == 1)'}
"#;

fn distinct(values: &Json) -> HashSet<String> {
    let values = values["values"].as_array().unwrap().iter();
    values.map(Json::to_string).collect()
}

#[test]
fn a_seed_repeats_every_value_in_any_order_and_no_two_places_share_one() {
    let case = || Case::new(DRAWS).on_cluster();
    let namespace = || {
        [
            "--namespace".to_owned(),
            crate::support::cluster().namespace(),
        ]
    };
    let run = |seed: &str, lag| {
        case()
            .args(namespace())
            .args(["--seed", seed])
            .set("lag", lag)
            .run()
    };
    let series = |outcome: Outcome| outcome.exits(0).result()["series"].take();
    let first = run("7", "0s");
    assert_eq!(first.says("seed 7").result()["seed"], 7);
    let first = series(first);
    assert_eq!(series(run("7", "200ms")), first);
    assert_ne!(series(run("8", "0s"))["words"], first["words"]);

    let lines = first["words"]["values"].as_array().unwrap().iter();
    let words: HashSet<_> = lines.flat_map(|l| l.as_str().unwrap().split(' ')).collect();
    assert_eq!(words.len(), 3 * 4 * 7, "{words:?}");
    assert_eq!(
        distinct(&first["die"]),
        ["1", "2", "3"].map(String::from).into()
    );
    assert_eq!(distinct(&first["tier"]).len(), 2);
    assert_eq!(distinct(&first["pause"]).len(), 60);
    assert!((1..12).contains(&first["some"]["values"][0].as_u64().unwrap()));
}

#[test]
fn both_sides_of_an_ab_draw_the_same_values_from_a_seed_that_was_not_given() {
    let outcome = Case::new(
        "
        name: Sides
        params: {side: a}
        phases: [{phase: draw, steps: [{record: {value: 'random(0.0, 1.0)'}}]}]
        ",
    )
    .on_cluster()
    .args([
        "--vs-set",
        "side=b",
        "--namespace",
        &crate::support::cluster().namespace(),
    ])
    .run();
    let [a, b] = &outcome.results()[..] else {
        panic!("{outcome}");
    };
    assert!(
        a["seed"].is_u64() && a["series"]["value"].is_object(),
        "{outcome}"
    );
    assert_eq!((&a["seed"], &a["series"]), (&b["seed"], &b["series"]));
}

#[test]
fn a_declared_name_wins_in_a_template() {
    let case = Case::new(
        r#"
        name: Declared
        params: {choice: mine}
        define: {random: 41 + 1}
        phases:
          - phase: apply
            steps:
              - apply: {apiVersion: v1, kind: ConfigMap, metadata: {name: "{{ choice }}-{{ random }}"}}
        "#,
    );
    case.plan().exits(0).says("name: mine-42");
}
