//! Sources that are huge, slow, protected, misplaced, or named with a password.

use std::fs;
use std::io::{BufRead, BufReader, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering};
use std::time::Duration;

use serde_json::{Value as Json, json};

use crate::proxy::{Fault, Proxy, Rule};
use crate::support::{Case, Outcome, Running, cluster, eventually, program, unique};

/// Gives `answer` each request's first line. Returns the host and the port.
fn serve(
    answer: impl Fn(&str, &mut TcpStream) -> std::io::Result<()> + Send + Sync + 'static,
) -> String {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let (address, answer) = (listener.local_addr().unwrap(), Arc::new(answer));
    std::thread::spawn(move || {
        for mut stream in listener.incoming().flatten() {
            let answer = answer.clone();
            std::thread::spawn(move || {
                let lines = BufReader::new(&stream).lines().map_while(Result::ok);
                let head: Vec<_> = lines.take_while(|line| !line.is_empty()).collect();
                answer(head.first().map_or("", String::as_str), &mut stream)
            });
        }
    });
    address.to_string()
}

fn reply(stream: &mut TcpStream, status: u16, body: &str) -> std::io::Result<()> {
    let length = body.len();
    write!(
        stream,
        "HTTP/1.1 {status} X\r\nconnection: close\r\ncontent-length: {length}\r\n\r\n{body}"
    )
}

fn on_cluster(scenario: &str) -> Case {
    Case::new(scenario)
        .on_cluster()
        .args(["--namespace", &cluster().namespace()])
}

/// A window over `count` counters that all move, under a limit on memory. Returns by how many
/// bytes a series the peak of resident memory grew.
fn bytes_a_series(count: u64) -> u64 {
    let scrapes = AtomicU32::new(0);
    let address = serve(move |_, stream| {
        let value = scrapes.fetch_add(1, Ordering::Relaxed);
        let lines = (0..count).map(|n| format!("m{{a=\"{n}\",b=\"c\"}} {value}\n"));
        reply(
            stream,
            200,
            &format!("# TYPE m counter\n{}", String::from_iter(lines)),
        )
    });
    let scenario = r#"
        name: Huge
        metrics: {app: {url: "http://ADDRESS/"}}
        exports: [{template: name.txt, to: out.txt}]
        phases:
          - phase: before
            steps: [{exec: [sh, -c, "grep VmHWM /proc/$PPID/status > before"]}]
          - phase: scraped
            steps: [{scrape: app}, {record: {gain: 'delta(app.m{b="c"})'}}]
          - phase: after
            steps: [{exec: [sh, -c, "grep VmHWM /proc/$PPID/status > after"]}]
    "#;
    let case = Case::new(&scenario.replace("ADDRESS", &address)).on_cluster();
    let case = case.file("name.txt", "{{ results.scenario }}");
    let mut command = case.command("sh");
    let script = r#"ulimit -v 2000000 && exec "$0" run scenario.yaml --namespace "$1""#;
    command
        .args(["-c", script])
        .arg(program())
        .arg(cluster().namespace());
    let mut running = Running::start(&mut command, case.clone());
    while !running.has_ended() {
        std::thread::sleep(Duration::from_millis(100));
    }
    let phase = running.wait().exits(0).phase("scraped");
    assert_eq!(phase["records"]["gain"], count);
    assert_eq!(
        phase["metrics"]["app"].as_array().unwrap().len() as u64,
        count
    );
    assert_eq!(
        fs::read_to_string(case.path("out.txt")).unwrap().trim(),
        "Huge"
    );
    let peak = |file| {
        let line = fs::read_to_string(case.path(file)).unwrap();
        line.split_whitespace()
            .nth(1)
            .unwrap()
            .parse::<u64>()
            .unwrap()
            * 1024
    };
    (peak("after") - peak("before")) / count
}

#[test]
#[cfg(target_os = "linux")]
fn a_series_takes_little_memory_all_the_way_to_the_results() {
    let bytes = bytes_a_series(50_000);
    assert!(bytes < 700, "{bytes}");
}

#[test]
#[ignore = "a debug build takes minutes to parse it"]
fn a_scrape_at_the_limit_fits_in_two_gigabytes() {
    let bytes = bytes_a_series(990_000);
    assert!(bytes < 700, "{bytes}");
}

#[test]
fn a_reply_that_trickles_shows_progress_and_counts_in_the_duration() {
    let address = serve(|_, stream| {
        write!(stream, "HTTP/1.1 200 OK\r\n\r\n")?;
        for _ in 0..300 {
            writeln!(stream)?;
            std::thread::sleep(Duration::from_millis(200));
        }
        Ok(())
    });
    let runs = [
        ("url: URL", "{scrape: app}", "] scrape before phase p"),
        ("url: URL", "{http: app}", "] http GET"),
        ("url: URL", "{profile: app, kinds: [heap]}", "] profile"),
        (
            "prometheus: URL",
            r#"{record: {x: 'max(promql(app, "up"))'}}"#,
            "] query app",
        ),
    ];
    let runs = runs.map(|(source, step, progress)| {
        let source = source.replace("URL", &format!("'http://{address}/metrics'"));
        let scenario = format!(
            "{{name: Slow, timeout: 14s, metrics: {{app: {{{source}}}}}, phases: [{{phase: p, steps: [{step}]}}]}}"
        );
        (on_cluster(&scenario).spawn(), progress)
    });
    for (running, progress) in runs {
        let outcome = running.wait();
        let result = outcome.says(progress).result();
        assert_ne!(result["status"], "passed", "{outcome}");
        assert!(result["seconds"].as_f64().unwrap() >= 14.0, "{outcome}");
    }
}

/// Starts a pod with the label `app=NAME`, and returns that name and its namespace.
fn controller() -> (String, String) {
    let (name, namespace) = (unique("controller"), cluster().namespace());
    let base = format!("/api/v1/namespaces/{namespace}");
    eventually("an account", || {
        cluster()
            .get(&format!("{base}/serviceaccounts/default"))
            .is_some()
    });
    let pod = json!({
        "metadata": {"name": name, "labels": {"app": name}},
        "spec": {"containers": [{"name": "c", "image": "c"}]},
    });
    cluster().create(&format!("{base}/pods"), pod);
    let spec = json!({"selector": {"app": name}, "ports": [{"port": 80}]});
    cluster().create(
        &format!("{base}/services"),
        json!({"metadata": {"name": name}, "spec": spec}),
    );
    eventually("the pod to run", || {
        cluster().get(&format!("{base}/pods/{name}")).unwrap()["status"]["phase"] == "Running"
    });
    (name, namespace)
}

/// A proxy that answers for the pods, which have no network.
fn proxy_for_pods() -> Proxy {
    let proxy = Proxy::start(cluster().kubeconfig());
    proxy.inject(Rule::new(Fault::Reply("m 1")).path("/proxy/").always());
    proxy.inject(Rule::new(Fault::Status(403)).path("/portforward").always());
    proxy
}

fn run_through(proxy: &Proxy, source: &str, steps: &str) -> Outcome {
    let scenario = format!(
        "{{name: S, metrics: {{app: {{{source}}}}}, phases: [{{phase: p, steps: [{steps}]}}]}}"
    );
    on_cluster(&scenario).kubeconfig(proxy.kubeconfig()).run()
}

#[test]
fn a_controller_in_another_namespace_is_named_before_the_first_write() {
    let ((name, namespace), proxy) = (controller(), proxy_for_pods());
    let load = "{apply: {apiVersion: v1, kind: Pod, metadata: {name: p, labels: {app: load}}, \
        spec: {containers: [{name: c, image: c}]}}}, {scrape: app}";
    for (source, what) in [
        (
            format!("pod: {{namespace: kube-system, labels: app={name}, port: 80}}"),
            "pod with",
        ),
        (format!("pod: {{labels: app={name}, port: 80}}"), "pod with"),
        (
            format!("service: {{namespace: nowhere, name: {name}, port: 80}}"),
            "Service",
        ),
    ] {
        run_through(&proxy, &source, load)
            .exits(2)
            .says(&format!("` has no {what} `"))
            .says(&format!("but there is one in `{namespace}`"));
    }
    let requests = proxy.requests();
    let mut writes = requests.iter().filter(|request| request.method != "GET");
    assert!(writes.all(|request| request.path.ends_with("reviews")));
}

#[test]
fn a_source_that_the_run_creates_may_have_a_namesake_elsewhere() {
    let ((name, _), proxy) = (controller(), proxy_for_pods());
    let steps = format!(
        "{{apply: {{apiVersion: v1, kind: Pod, metadata: {{name: p, labels: {{app: {name}}}}}, \
         spec: {{containers: [{{name: c, image: c}}]}}}}}}, {{wait: ready(pods)}}, {{scrape: app}}, {{check: last(app.m) == 1}}"
    );
    let outcome = run_through(
        &proxy,
        &format!("pod: {{labels: app={name}, port: 80}}"),
        &steps,
    );
    assert_eq!(outcome.exits(0).result()["warnings"], json!([]));
}

#[test]
fn auth_gets_an_account_that_may_only_read_the_metrics_and_is_removed() {
    let ((name, namespace), proxy) = (controller(), proxy_for_pods());
    let scenario = r#"
        name: Protected
        metrics: {app: {pod: {namespace: NAMESPACE, labels: app=NAME, port: 80, path: "/m?x=1", auth: true}}}
        phases:
          - phase: look
            steps: [{exec: [sh, -c, "touch made; until [ -e seen ]; do sleep 0.1; done"]}]
          - phase: scrape
            steps: [{scrape: app}]
    "#;
    let scenario = scenario
        .replace("NAMESPACE", &namespace)
        .replace("NAME", &name);
    let case = on_cluster(&scenario).kubeconfig(proxy.kubeconfig());
    let mut running = case.spawn();
    running.wait_for_file("made");
    let output = running.output();
    let id = regex::Regex::new(r"run-[\w-]+")
        .unwrap()
        .find(&output)
        .unwrap()
        .as_str();
    let object = |kind: &str| -> Option<Json> {
        cluster().get(&format!(
            "/apis/rbac.authorization.k8s.io/v1/{kind}/perfdsl-scraper-{id}"
        ))
    };
    let rules = &object("clusterroles").unwrap()["rules"];
    assert_eq!(
        *rules,
        json!([{"verbs": ["get"], "nonResourceURLs": ["/m"]}])
    );
    fs::write(case.path("seen"), "").unwrap();
    running
        .wait()
        .says("may not use `pods/portforward`")
        .lacks("own token");
    let token = format!("/serviceaccounts/perfdsl-scraper-{id}/token");
    assert!(
        proxy
            .requests()
            .iter()
            .any(|request| request.path.ends_with(&token))
    );
    assert_eq!(
        (object("clusterroles"), object("clusterrolebindings")),
        (None, None)
    );
}

#[test]
fn the_credentials_in_an_address_show_nowhere() {
    let address = serve(|line, stream| reply(stream, 400, line));
    let scenario = r#"
        name: Private
        params: {hook: "", key: plain-param}
        metrics: {app: {url: "http://me:hunter2@ADDRESS/m?token=s3cr3t", sample: {series: [m]}}}
        phases:
          - phase: p
            steps:
              - {http: "http://ADDRESS/a?api_key={{ key }}", status: 400}
              - {http: "{{ hook }}", status: 400}
              - {http: "/version?access_token=t0k3n"}
              - http: http://me:pw9@ADDRESS/b?t=xy7z
    "#;
    let scenario = scenario.replace("ADDRESS", &address);
    let case = on_cluster(&scenario).set("hook", format!("http://me:qq1@{address}/?k=zz8"));
    let run = case.run();
    run.exits(1)
        .says(&format!("`http http://<secret>@{address}/b?t=<secret>`"));
    let mut texts = vec![run.to_string(), run.result().to_string()];
    let set = format!("--set=hook=http://me:qq1@{address}/?k=zz8");
    texts.push(
        case.perfdsl(&["plan", "scenario.yaml", &set])
            .exits(0)
            .to_string(),
    );
    case.perfdsl(&["report", "results", "--html", "r.html", "--junit", "r.xml"]);
    texts.extend(["r.html", "r.xml"].map(|file| fs::read_to_string(case.path(file)).unwrap()));
    for mistake in [
        ("http://me:pw9", "htp://me:pw9"),
        ("http://me:pw9", "me:pw9"),
        ("sample:", "sampel:"),
    ] {
        let broken = Case::new(&scenario.replace(mistake.0, mistake.1));
        texts.push(
            broken
                .perfdsl(&["validate", "scenario.yaml", &set])
                .exits(2)
                .to_string(),
        );
    }
    for secret in [
        "hunter2",
        "s3cr3t",
        "plain-param",
        "t0k3n",
        "pw9",
        "xy7z",
        "qq1",
        "zz8",
    ] {
        assert_eq!(
            texts.iter().find(|text| text.contains(secret)),
            None,
            "{secret}"
        );
    }
}
