//! Growth exponents over a `matrix`, and the gate on them.

use std::fs;
use std::net::TcpListener;

use serde_json::{Value as Json, json};

use crate::reports::browser::Page;
use crate::support::{Case, Cluster, Running, eventually, operator_binary, repository};

/// Its figure follows from its parameters, so that no verdict depends on the machine's speed.
const COMPUTED: &str = "
    name: Computed
    params: {count: 1, quadratic: false}
    matrix: {count: [10, 20, 40, 80]}
    gates: [{figure: cost, phase: round-*, max_exponent: 1.5}]
    phases:
      - repeat: 2
        as: round
        phases:
          - phase: round-{{ round }}
            steps: [{record: {cost: '5000 + count * if(quadratic, count, 10)'}}]
";

#[test]
fn a_broken_bound_shows_in_the_status_the_page_and_junit() {
    let case = Case::new(COMPUTED).on_cluster();
    let case = case.args(["-n", "default", "--junit", "junit.xml"]);
    let outcome = case.clone().set("quadratic", true).run();
    let why = "`cost` of `round-*` grows with exponent 2.00 [2.00, 2.00], above the bound of 1.5";
    outcome.exits(1).says(why);
    let junit = fs::read_to_string(case.path("junit.xml")).unwrap();
    assert!(junit.contains("<failure") && junit.contains(why), "{junit}");

    let stored = case.perfdsl(&["scaling", "--format", "json"]);
    let stored: Json = stored.exits(1).stdout.parse().unwrap();
    let mut figures = stored["sweeps"][0]["figures"].as_array().unwrap().iter();
    let cost = figures.find(|figure| figure["name"] == "cost").unwrap();
    assert!(cost["exponent"]["value"].as_f64().unwrap() < 0.5, "{cost}");
    assert_eq!(cost["without_overhead"]["low"], 2.0);

    case.perfdsl(&["report"]).exits(0);
    let selectors = ["h1", ".sweep", ".sweep figcaption", ".sweep circle"];
    let page = Page::open(&case.path("results/report.html"), "light", &selectors);
    page.is_sound().shows("h1", "failed").shows(".sweep", why);
    page.shows(".sweep figcaption", "cost against count");
    // Each size is twice the last, so on a logarithmic axis they are equally far apart.
    let place = |dot: &Json| {
        let percent = dot["attributes"]["cx"].as_str().unwrap();
        percent.trim_end_matches('%').parse::<f64>().unwrap()
    };
    let places = Vec::from_iter(page.all(".sweep circle")[..4].iter().map(place));
    let (first, last) = (places[1] - places[0], places[3] - places[2]);
    assert!(first > 10.0 && (first - last).abs() < 0.1, "{places:?}");

    let chosen = |pattern| case.clone().args(["--variant", pattern]).run();
    chosen("=[12]0").exits(4).says("too few runs");
    chosen("=10").exits(0).says("`max_exponent` was not judged");
}

#[test]
fn the_gate_passes_the_test_operator_and_fails_it_once_it_is_quadratic() {
    // One operator serves all runs, where an add-on would take a sandbox for each.
    let cluster = Cluster::start("{nodes: 0}");
    let definition = fs::read_to_string(repository("tests/operator/config/crd/widgets.yaml"));
    let mut definition: Json = serde_saphyr::from_str(&definition.unwrap()).unwrap();
    definition["spec"]["conversion"] = json!({"strategy": "None"});
    let definitions = "/apis/apiextensions.k8s.io/v1/customresourcedefinitions";
    cluster.create(definitions, definition);
    let is_served = || cluster.get("/apis/demo.example.com/v1/widgets").is_some();
    eventually("Widgets are served", is_served);
    let scenario = fs::read_to_string(repository("tests/cases/operators/growth.yaml"));
    let case = Case::new(&scenario.unwrap()).kubeconfig(cluster.kubeconfig());
    let free = TcpListener::bind("127.0.0.1:0").and_then(|listener| listener.local_addr());
    let address = free.unwrap();
    let mut command = case.command(operator_binary());
    command.env("ENABLE_WEBHOOKS", "false");
    command.arg("--metrics-secure=false");
    command.arg(format!("--metrics-bind-address={address}"));
    let mut operator = Running::start(&mut command, case.clone());
    operator.wait_for("Starting workers");

    let case = case.set("metrics", format!("http://{address}/metrics"));
    let case = case.args(["-n", "default", "--runs", "2"]);
    let linear = case.run();
    linear.exits(0).says("within the bound of 1.5");
    let quadratic = case.set("fault", "quadratic").run();
    quadratic.exits(1).says("above the bound of 1.5");
}
