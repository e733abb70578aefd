//! `eval` and `metrics`, on a real cluster.

use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;

use serde_json::json;

use crate::support::{Case, cluster, unique};

/// A namespace with two ConfigMaps of ours, and the one that Kubernetes may add.
fn namespace() -> String {
    let namespace = cluster().namespace();
    for (name, size) in [("a", "1"), ("b", "2")] {
        let object =
            json!({"metadata": {"name": name, "labels": {"ours": "yes"}}, "data": {"size": size}});
        cluster().create(
            &format!("/api/v1/namespaces/{namespace}/configmaps"),
            object,
        );
    }
    namespace
}

/// Answers every request with what `body` makes of its number.
fn serve(body: fn(usize) -> String) -> String {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}/metrics", listener.local_addr().unwrap());
    std::thread::spawn(move || {
        for (number, stream) in listener.incoming().flatten().enumerate() {
            let mut lines = BufReader::new(&stream).lines().map_while(Result::ok);
            lines.find(String::is_empty);
            _ = write!(
                &stream,
                "HTTP/1.1 200 OK\r\nconnection: close\r\n\r\n{}",
                body(number)
            );
        }
    });
    url
}

#[test]
fn eval_reads_any_kind_and_says_what_a_condition_saw() {
    let (case, namespace) = (Case::empty().on_cluster(), namespace());
    let eval = |text: &str| case.perfdsl(&["eval", text, "-n", &namespace]);
    assert_eq!(
        eval("sum(cm where .data.size != null, int(.data.size))")
            .exits(0)
            .stdout,
        "3\n"
    );
    let condition = "count(configmaps where .data.size == '2') == 1 and none(pods)";
    assert!(
        eval(condition)
            .exits(0)
            .stdout
            .starts_with("true\n  saw count(configmaps")
    );
    eval("count(Deployment where ready) > 0")
        .exits(1)
        .says("false\n  saw count(Deployment where ready) = 0")
        .says(&format!(
            "there are no deployments in namespace `{namespace}`"
        ));
    eval("avg(deployments, .spec.replicas)")
        .exits(1)
        .says("no data");
    assert_eq!(case.path("").read_dir().unwrap().count(), 0);
    assert!(
        cluster()
            .list(&format!(
                "/apis/coordination.k8s.io/v1/namespaces/{namespace}/leases"
            ))
            .is_empty()
    );
}

#[test]
fn eval_points_at_mistakes() {
    let case = Case::empty().on_cluster();
    for (text, place, help) in [
        (
            "1 + count(deploymnts)",
            "EXPR:1:11",
            "did you mean `Deployment`?",
        ),
        (
            "count(pods where .status.phaze == 1)",
            "EXPR:1:18",
            "`.status.phase`",
        ),
        (
            "1s < p99(time_to(pods, ready))",
            "EXPR:1:6",
            "needs a phase",
        ),
        ("elapsed > 1s", "EXPR:1:1", "needs a phase"),
        ("episodes(none(pods))", "EXPR:1:1", "needs a phase"),
    ] {
        case.perfdsl(&["eval", text])
            .exits(2)
            .says(place)
            .says(help);
    }
    case.perfdsl(&["eval", "1", "--set", "a=b"])
        .exits(2)
        .says("need `--file`");
    assert_eq!(
        Case::empty().perfdsl(&["eval", "3m / 2"]).exits(0).stdout,
        "1m30s\n"
    );
    Case::empty()
        .perfdsl(&["eval", "none(pods)"])
        .exits(2)
        .says("no kubeconfig");
}

#[test]
fn eval_knows_a_scenario_s_names_and_hides_its_secrets() {
    let url = serve(|number| {
        format!(
            "# TYPE jobs_total counter\njobs_total {}\ndepth 4\n",
            7 * number
        )
    });
    let case = Case::new(
        r#"
        name: Names
        params: {least: 1, url: "", token: {default: hunter2, secret: true}}
        objects:
          ours: {kind: ConfigMap, labels: ours=yes}
          made: {kind: ConfigMap, owned: true}
        define: {big: int(.data.size) >= least}
        metrics: {mine: {url: "{{ url }}"}}
        phases: [{phase: p, steps: [exec: [touch, ran]]}]"#,
    )
    .on_cluster();
    let (namespace, url) = (namespace(), format!("url={url}"));
    let flags = [
        "-f",
        "scenario.yaml",
        "-n",
        &namespace,
        "--set",
        "least=2",
        "--set",
        &url,
        "--window",
        "10ms",
    ];
    let eval = |text| case.perfdsl(&[&["eval", text], &flags[..]].concat());
    assert_eq!(eval("count(ours where big)").exits(0).stdout, "1\n");
    assert_eq!(
        eval("[delta(mine.jobs_total), last(mine.depth)]")
            .exits(0)
            .stdout,
        "[7,4]\n"
    );
    eval("last(mine.absent) > 0").exits(1).says("no data");
    eval("'is ' + token").exits(0).says("is <secret>");
    eval("count(ours) == len(token) or token == ''")
        .exits(1)
        .lacks("hunter2");
    eval("count(made)").exits(0).says("disregards its `owned`");
    assert!(!case.path("ran").exists());
}

#[test]
fn metrics_lists_what_a_url_or_the_api_server_offers() {
    let url = serve(|_| {
        "\u{feff}# HELP jobs Done\\nso far \u{1b}[2J\r\n# TYPE jobs counter\r\njobs_total{a=\"1\"} 1\r\njobs_total{b=\"2\"} 1\r\n\
         # TYPE wait histogram\r\nwait_bucket{le=\"1\"} 0\r\nwait_bucket{le=\"+Inf\"} 1\r\nwait_count 1\r\n"
            .into()
    });
    let listing = "jobs_total{a, b}  counter, 2 series\n    Done so far \\u{1b}[2J\nwait  histogram, 1 series\n";
    assert_eq!(
        Case::empty().perfdsl(&["metrics", &url]).exits(0).stdout,
        listing
    );
    Case::empty()
        .perfdsl(&["metrics", &url, "absent"])
        .exits(1)
        .says("2 metrics");

    let case = Case::new("{name: n, metrics: {api: {path: /metrics}}, phases: []}").on_cluster();
    for source in ["/metrics", "api"] {
        let listing = case.perfdsl(&[
            "metrics",
            source,
            "^apiserver_request_total$",
            "-f",
            "scenario.yaml",
        ]);
        assert_eq!(
            listing
                .exits(0)
                .says("verb")
                .says("counter")
                .stdout
                .lines()
                .count(),
            2
        );
    }
    case.perfdsl(&["metrics", "apy", "-f", "scenario.yaml"])
        .exits(2)
        .says("did you mean `api`?");
    case.perfdsl(&["metrics", "/absent"]).exits(3).says("404");
}

#[test]
fn the_processes_of_a_sandbox_that_is_up_are_sources() {
    struct Up(Case, String);
    impl Drop for Up {
        fn drop(&mut self) {
            self.0.perfdsl(&["sandbox", "down", "--name", &self.1]);
        }
    }
    let up = Up(Case::empty(), unique("test"));
    let (case, flag) = (&up.0, format!("--sandbox={}", up.1));
    case.perfdsl(&["metrics", "scheduler", &flag])
        .exits(2)
        .says("is not up");
    let started = case.perfdsl(&["sandbox", "up", "--nodes", "2", "--name", &up.1]);
    let kubeconfig = std::path::Path::new(started.exits(0).stdout.trim());
    case.perfdsl(&["metrics", "kube-scheduler", "pending", &flag])
        .exits(0)
        .says("scheduler_pending_pods{queue}  gauge");
    let both = "count(nodes) == 2 and last(controller_manager.go_goroutines) > 0";
    case.clone()
        .kubeconfig(kubeconfig)
        .perfdsl(&["eval", both])
        .exits(0);
    drop(up);
    std::fs::remove_dir_all(kubeconfig.ancestors().nth(2).unwrap()).unwrap();
}
