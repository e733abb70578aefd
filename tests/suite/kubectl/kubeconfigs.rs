//! Forms of kubeconfig and of proxy variables.

use std::io::{BufRead, BufReader, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::mpsc::{Receiver, channel};

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use serde_json::{Value as Json, json};

use super::tool;
use crate::proxy::Proxy;
use crate::support::{Case, cluster, repository};

/// The cluster behind a proxy that wants a token, and a namespace with one ConfigMap `mark`.
pub(super) struct Destination {
    pub proxy: Proxy,
    pub namespace: String,
    pub server: String,
    pub authority: String,
}

impl Destination {
    pub fn new() -> Destination {
        let (proxy, namespace) = (Proxy::start(cluster().kubeconfig()), cluster().namespace());
        let notes = format!("/api/v1/namespaces/{namespace}/configmaps");
        cluster().create(&notes, json!({"metadata": {"name": "mark"}}));
        let config: Json =
            serde_json::from_slice(&std::fs::read(proxy.kubeconfig()).unwrap()).unwrap();
        let field = |key: &str| {
            config["clusters"][0]["cluster"][key]
                .as_str()
                .unwrap()
                .to_owned()
        };
        Destination {
            server: field("server"),
            authority: field("certificate-authority-data"),
            proxy,
            namespace,
        }
    }

    /// Writes each file, with `CLUSTER`, `CONTEXT`, `USER` and their parts filled in.
    pub fn case(&self, files: &[(&str, &str)], list: &str) -> Case {
        let fill = |text: &str| {
            text.replace(
                "CLUSTER",
                "{name: c, cluster: {server: 'SERVER', certificate-authority-data: AUTHORITY}}",
            )
            .replace(
                "CONTEXT",
                "{name: good, context: {cluster: c, user: u, namespace: NAMESPACE}}",
            )
            .replace("USER", "{name: u, user: {token: TOKEN}}")
            .replace("SERVER", &self.server)
            .replace("NAMESPACE", &self.namespace)
            .replace("TOKEN", Proxy::TOKEN)
            .replace(
                "FOLDED",
                &format!("\"{}\\n{}\"", &self.authority[..64], &self.authority[64..]),
            )
            .replace("AUTHORITY", &self.authority)
        };
        let case = Case::empty()
            .file("mark.yaml", "{name: Mark, objects: {mark: {kind: ConfigMap, name: mark}}, phases: [{phase: p, steps: []}]}")
            .bytes("ca.crt", BASE64_STANDARD.decode(&self.authority).unwrap());
        let case = PROXY_VARIABLES
            .iter()
            .fold(case, |case, name| case.env(name, ""));
        files
            .iter()
            .fold(case, |case, (name, text)| case.file(name, &fill(text)))
            .env("KUBECONFIG", list)
    }
}

const PROXY_VARIABLES: [&str; 4] = ["HTTPS_PROXY", "https_proxy", "NO_PROXY", "no_proxy"];
const WHOLE: &str =
    "{current-context: good, clusters: [CLUSTER], contexts: [CONTEXT], users: [USER]}";

/// Both find the ConfigMap, so they have the same server, credentials and namespace.
#[track_caller]
pub(super) fn assert_both_work(case: &Case) {
    tool(case, "kubectl", &["get", "configmap", "mark"]).exits(0);
    assert_perfdsl_works(case);
}

#[track_caller]
pub(super) fn assert_perfdsl_works(case: &Case) {
    let outcome = case.perfdsl(&["eval", "--file", "mark.yaml", "count(mark)"]);
    assert_eq!(outcome.exits(0).stdout.trim(), "1", "{outcome}");
}

#[test]
fn files_are_merged_as_client_go_merges_them() {
    let destination = Destination::new();
    let blank = "apiVersion: v1\nclusters: null\ncontexts: null\ncurrent-context: \"\"\nkind: Config\npreferences: {}\nusers: null\n";
    let rival = "
        current-context: other
        clusters: [{name: c, cluster: {server: 'https://127.0.0.1:1'}}]
        contexts: [{name: good, context: {cluster: absent}}, {name: other, context: {cluster: absent}}]
        users: [{name: u, user: {token: wrong}}]
        ";
    let files = [
        ("blank", blank),
        ("empty", ""),
        ("whole", WHOLE),
        ("rival", rival),
        ("context", "{current-context: good, contexts: [CONTEXT]}"),
        (
            "a/b/cluster",
            "clusters: [{name: c, cluster: {server: 'SERVER', certificate-authority: ../../ca.crt}}]",
        ),
        ("c/user", "users: [{name: u, user: {tokenFile: token}}]"),
        ("c/token", "TOKEN\n"),
    ];
    for list in [
        "blank:whole",
        ":absent:empty::whole:whole:",
        "whole:rival",
        "c/user:blank:a/b/cluster:context:rival",
    ] {
        assert_both_work(&destination.case(&files, list));
    }
}

#[test]
fn entries_that_are_unused_null_or_empty_spoil_nothing() {
    let destination = Destination::new();
    let unused = "
        current-context: good
        preferences: null
        extensions: [{name: tool, extension: null}]
        clusters:
        - {name: no-server, cluster: {certificate-authority: absent.crt}}
        - {name: nothing, cluster: null}
        - CLUSTER
        contexts:
        - {name: no-cluster, context: {user: u}}
        - {name: blank, context: {cluster: '', user: ''}}
        - CONTEXT
        users:
        - {name: plugin, user: {exec: {command: absent, env: null, args: null, interactiveMode: ''}}}
        - {name: provider, user: {auth-provider: {name: gcp, config: null}}}
        - USER
        ";
    let used = |cluster: &str, user: &str| {
        format!(
            "current-context: good\ncontexts: [CONTEXT]\nclusters: [{{name: c, cluster: {{{cluster}}}}}]\nusers: [{{name: u, user: {{{user}}}}}]"
        )
    };
    let (trusting, token) = (
        "server: 'SERVER', certificate-authority: ca.crt",
        "token: TOKEN",
    );
    let plugin = r#"token: '', exec: {apiVersion: client.authentication.k8s.io/v1beta1, command: sh, provideClusterInfo: yes,
        env: [{name: EMPTY, value: ''}], args: [-c, 'test -z "${EMPTY-unset}" && cat credential']}"#;
    let credential = r#"{"apiVersion": "client.authentication.k8s.io/v1beta1", "kind": "ExecCredential", "status": {"token": "TOKEN"}}"#;
    for config in [
        unused.to_owned(),
        used(
            "server: 'SERVER/', certificate-authority: '', certificate-authority-data: FOLDED, proxy-url: ''",
            token,
        ),
        used(
            "server: 'SERVER', insecure-skip-tls-verify: yes, tls-server-name: '', extensions: [{name: a}]",
            token,
        ),
        used(
            trusting,
            "token: wrong, token: TOKEN, as: '', client-certificate: '', client-key-data: null, tokenFile: ''",
        ),
        used(trusting, plugin),
    ] {
        assert_both_work(
            &destination.case(&[("config", &config), ("credential", credential)], "config"),
        );
    }
}

#[test]
fn a_client_certificate_may_be_of_version_1() {
    // The certificate is for the Ed25519 key of 32 zero bytes. It is the token that logs in.
    let label = "PRIVATE KEY-----";
    let key = format!(
        "-----BEGIN {label}\nMC4CAQAwBQYDK2VwBCIEI{}\n-----END {label}\n",
        "A".repeat(43)
    );
    let certificate = repository("tests/cases/kubectl/version-1.crt");
    let user = format!(
        "{{name: u, user: {{token: TOKEN, client-key: key, client-certificate: {certificate:?}}}}}"
    );
    let (destination, config) = (Destination::new(), WHOLE.replace("USER", &user));
    assert_both_work(&destination.case(&[("config", &config), ("key", &key)], "config"));
}

/// An HTTP proxy that leads every tunnel to `address`. It gives its own, and each request's line.
fn tunnel_to(address: &str) -> (String, Receiver<String>) {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let (own, address) = (
        listener.local_addr().unwrap().to_string(),
        address.to_owned(),
    );
    let (sender, requests) = channel();
    std::thread::spawn(move || {
        for mut client in listener.incoming().flatten() {
            let lines = BufReader::new(&client).lines().map_while(Result::ok);
            let head: Vec<_> = lines.take_while(|line| !line.is_empty()).collect();
            _ = sender.send(head.concat());
            _ = client.write_all(b"HTTP/1.1 200 OK\r\n\r\n");
            let server = TcpStream::connect(&address).unwrap();
            for (from, to) in [(&client, &server), (&server, &client)] {
                let (mut from, mut to) = (from.try_clone().unwrap(), to.try_clone().unwrap());
                std::thread::spawn(move || std::io::copy(&mut from, &mut to));
            }
        }
    });
    (own, requests)
}

#[test]
fn a_proxy_is_used_where_go_uses_it() {
    let destination = Destination::new();
    let (proxy, requests) = tunnel_to(destination.server.trim_start_matches("https://"));
    let named = WHOLE.replace("CLUSTER", "{name: c, cluster: {server: 'https://api.cluster.invalid', tls-server-name: 127.0.0.1, certificate-authority: ca.crt}}");
    let explicit = WHOLE.replace("CLUSTER", &format!("{{name: c, cluster: {{server: 'SERVER', proxy-url: 'http://{proxy}', certificate-authority: ca.crt}}}}"));
    let url = format!("http://{proxy}");
    for (config, https_proxy, no_proxy, is_used) in [
        (WHOLE, &*url, "", false),
        (WHOLE, "not a URL", "example.com,", false),
        (
            &named,
            &url,
            " .example.com, 10.0.0.0/8,cluster.invalid:6443,<local>,",
            true,
        ),
        (&named, &proxy, "", true),
        (&explicit, "", "*", true),
    ] {
        let case = destination.case(&[("config", config)], "config");
        let case = case
            .env("HTTPS_PROXY", https_proxy)
            .env("NO_PROXY", no_proxy);
        tool(&case, "kubectl", &["get", "configmap", "mark"]).exits(0);
        assert_eq!(
            requests.try_iter().count() > 0,
            is_used,
            "kubectl with {config}"
        );
        assert_perfdsl_works(&case);
        assert_eq!(
            requests.try_iter().count() > 0,
            is_used,
            "perfdsl with {config}"
        );
    }
}

#[test]
fn a_sandbox_uses_no_proxy() {
    // The shared one has installed the programs, for which a proxy would rightly be used.
    cluster();
    let (proxy, requests) = tunnel_to("127.0.0.1:1");
    let scenario = "{name: Direct, sandbox: {nodes: 1}, phases: [{phase: p, steps: [check: count(nodes) == 1]}]}";
    let case = ["HTTPS_PROXY", "HTTP_PROXY"]
        .iter()
        .fold(Case::new(scenario), |case, name| {
            case.env(name, format!("http://{proxy}"))
        });
    case.env("NO_PROXY", "example.com,")
        .env("no_proxy", "")
        .arg("--sandbox")
        .run()
        .exits(0);
    assert_eq!(Vec::from_iter(requests.try_iter()), [""; 0]);
}
