//! The sandbox has no kubelet and its pods have no network, so a mock stands in for the last hop.

use std::sync::Arc;

use base64::prelude::*;
use http::Request;
use hyper::body::Incoming;
use hyper_util::rt::TokioIo;
use ring::digest::{SHA1_FOR_LEGACY_USE_ONLY, digest};
use serde_json::{Value as Json, json};
use tokio::io::{AsyncReadExt, AsyncWriteExt};

use super::server::{Answer, Script, answer, serve, serve_on};
use super::{assert_refused, select};
use crate::cluster::{self, Client};
use crate::metrics::{Connection, Pod, Read, Service, Source, Target, forward, pprof};
use crate::sandbox::testing;
use crate::stats::{Estimate, Statistic};

async fn connect(kubeconfig: &std::path::Path) -> Client {
    let target = cluster::Target::load(Some(kubeconfig), None)
        .await
        .unwrap()
        .unwrap();
    Client::connect(&target).await.unwrap()
}

async fn create(client: &Client, path: &str, object: Json) {
    let request = Request::post(path).header("content-type", "application/json");
    let reply = client
        .send_once("create", request.body(object.to_string().into()).unwrap())
        .await
        .unwrap();
    assert_eq!(
        reply.status(),
        201,
        "{:?}",
        reply.into_body().collect_bytes().await
    );
}

fn target(namespace: &str) -> Pod {
    Pod {
        namespace: namespace.into(),
        labels: "app in (c)".into(),
        port: "http".into(),
        path: "/metrics".into(),
        lease: None,
        https: false,
        auth: false,
    }
}

fn pod(name: &str) -> Json {
    let container =
        json!({"name": "c", "image": "c", "ports": [{"name": "http", "containerPort": 8080}]});
    json!({
        "metadata": {"name": name, "labels": {"app": "c"}, "uid": name},
        "spec": {"containers": [container]},
        "status": {"phase": "Running"},
    })
}

#[tokio::test]
async fn a_window_on_the_api_server_counts_our_requests() {
    let client = connect(testing::kubeconfig()).await;
    let source = Source::new(
        "api",
        Connection::new(Target::Path("/metrics".into()), client.clone()),
        None,
    );
    source.open("a", true, false).await.unwrap();
    for name in ["a", "b", "c"] {
        let template = json!({"metadata": {"name": name}, "template": {"spec": pod(name)["spec"]}});
        create(&client, "/api/v1/namespaces/default/podtemplates", template).await;
    }
    source.close("a").await.unwrap();
    let read = |name: &str, read| {
        source
            .read(
                &select(&format!("{name} verb=POST resource=podtemplates")),
                read,
            )
            .unwrap()
    };
    assert_eq!(
        read("apiserver_request_total", Read::Delta).value,
        Estimate::Exact(3.0)
    );
    let median = read(
        "apiserver_request_duration_seconds",
        Read::Of(Statistic::Quantile(0.5)),
    );
    assert!(median.note.unwrap().starts_with("bucket "));
    assert_eq!(source.restarts(), Ok(0));
}

#[tokio::test]
async fn a_sandbox_process_is_sampled_over_tls_with_its_token() {
    let connection = Connection::local(
        testing::sandbox().endpoint("scheduler").unwrap(),
        "/metrics".into(),
    );
    let source = Source::new(
        "s",
        connection,
        Some((
            std::time::Duration::from_secs(60),
            vec!["go_goroutines".into()],
        )),
    );
    source.open("a", false, false).await.unwrap();
    assert!(
        source
            .read(&select("go_goroutines"), Read::Last)
            .unwrap()
            .value
            .value()
            > 1.0
    );
}

#[tokio::test]
async fn a_service_resolves_to_the_holder_of_its_lease() {
    let client = connect(testing::kubeconfig()).await;
    let base = "/api/v1/namespaces/metrics-targets";
    create(
        &client,
        "/api/v1/namespaces",
        json!({"metadata": {"name": "metrics-targets"}}),
    )
    .await;
    create(
        &client,
        &format!("{base}/serviceaccounts"),
        json!({"metadata": {"name": "c"}}),
    )
    .await;
    let mut service = Service {
        namespace: "metrics-targets".into(),
        name: "c".into(),
        port: "80".into(),
        path: "/metrics".into(),
        lease: Some("leader".into()),
        https: false,
        auth: false,
    };
    assert!(service.pods(&client).await.unwrap_err().is_absence());
    let spec = json!({"selector": {"app": "c"}, "ports": [{"port": 80, "targetPort": "http"}]});
    create(
        &client,
        &format!("{base}/services"),
        json!({"metadata": {"name": "c"}, "spec": spec}),
    )
    .await;
    let leader = service.pods(&client).await.unwrap();
    assert!(
        leader
            .resolve(&client, None)
            .await
            .unwrap_err()
            .is_absence()
    );
    for name in ["c-1", "c-10"] {
        let mut pod = pod(name);
        pod["spec"]["serviceAccountName"] = "c".into();
        create(&client, &format!("{base}/pods"), pod).await;
    }
    let any = target("metrics-targets");
    let both_run = async {
        while !any
            .resolve(&client, None)
            .await
            .is_ok_and(|pod| pod.rivals == 1)
        {
            tokio::time::sleep(std::time::Duration::from_millis(50)).await;
        }
    };
    tokio::time::timeout(std::time::Duration::from_secs(60), both_run)
        .await
        .unwrap();
    assert_refused(
        leader.resolve(&client, None).await,
        "lease `metrics-targets/leader` does not exist",
    );
    let lease = json!({"metadata": {"name": "leader"}, "spec": {"holderIdentity": "c-10_5f1c"}});
    create(
        &client,
        "/apis/coordination.k8s.io/v1/namespaces/metrics-targets/leases",
        lease,
    )
    .await;
    let holder = leader.resolve(&client, None).await.unwrap();
    assert_eq!(
        (holder.name.as_str(), holder.port, holder.rivals),
        ("c-10", 8080, 0)
    );
    assert_eq!(
        any.resolve(&client, Some(&holder.uid)).await.unwrap().name,
        "c-10"
    );
    service.port = "web".into();
    assert_refused(
        service.pods(&client).await,
        "has no port `web`; it declares `80`",
    );
}

/// One empty sample type, and the empty string.
const PROFILE: &str = "\x0a\x00\x32\x00";

#[tokio::test]
async fn a_profile_comes_from_the_pod_that_is_scraped() {
    let lease = Script::default();
    lease.set(&[(200, r#"{"spec": {"holderIdentity": "b_1"}}"#)]);
    let client = mock(lease).await;
    let to = |pod| Connection::new(Target::Pod(pod), client.clone());
    let scraped = to(Pod {
        lease: Some("other/l".into()),
        ..target("n")
    });
    scraped.request("GET", None).await.unwrap();
    let server = to(Pod {
        path: pprof::beside("/metrics"),
        ..target("n")
    });
    server.choose_like(&scraped);
    let profile = pprof::fetch(&server, "heap", Default::default()).await;
    assert_eq!(profile.unwrap(), PROFILE);
}

/// An API server with the pods `a` and `b`, whose lease says what `lease` does.
async fn mock(lease: Script) -> Client {
    let url = serve(move |request| match request.uri().path() {
        "/version" => answer(200, "{}"),
        "/api/v1/namespaces/n/pods" => answer(200, json!({"items": [pod("a"), pod("b")]})),
        "/apis/coordination.k8s.io/v1/namespaces/other/leases/l" => lease.next(),
        "/api/v1/namespaces/n/pods/a:8080/proxy/metrics" => answer(200, "# TYPE c counter\nc 5"),
        "/api/v1/namespaces/n/pods/b:8080/proxy/metrics" => answer(200, "# TYPE c counter\nc 8"),
        "/api/v1/namespaces/n/pods/https:a:8080/proxy/metrics" => answer(401, ""),
        "/api/v1/namespaces/n/pods/b:8080/proxy/debug/pprof/heap" => answer(200, PROFILE),
        "/api/v1/namespaces/n/pods/a/portforward" => tunnel_that_echoes(request),
        _ => answer(404, ""),
    });
    let config = json!({
        "current-context": "c",
        "contexts": [{"name": "c", "context": {"cluster": "c", "user": "u"}}],
        "clusters": [{"name": "c", "cluster": {"server": url.await}}],
        "users": [{"name": "u", "user": {"token": "made-up"}}],
    });
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, config.to_string()).unwrap();
    connect(file.path()).await
}

/// A port-forward's WebSocket, leading to a server that replies with the request's head.
fn tunnel_that_echoes(request: Request<Incoming>) -> Answer {
    let key = [
        request.headers()["sec-websocket-key"].as_bytes(),
        b"258EAFA5-E914-47DA-95CA-C5AB0DC85B11",
    ]
    .concat();
    let accept = BASE64_STANDARD.encode(digest(&SHA1_FOR_LEGACY_USE_ONLY, &key));
    tokio::spawn(async move {
        let mut socket = TokioIo::new(hyper::upgrade::on(request).await.unwrap());
        let frame =
            |data: &[u8]| [&[0x82, 126][..], &(data.len() as u16).to_be_bytes(), data].concat();
        let [low, high] = 8080u16.to_le_bytes();
        socket
            .write_all(&[0x82, 3, 0, low, high, 0x82, 3, 1, low, high])
            .await
            .unwrap();
        let length = match socket.read_u16().await.unwrap() & 0x7f {
            126 => socket.read_u16().await.unwrap(),
            short => short,
        };
        let mask = socket.read_u32().await.unwrap().to_be_bytes();
        let mut data = vec![0; length.into()];
        socket.read_exact(&mut data).await.unwrap();
        let head: Vec<u8> = data
            .iter()
            .zip(mask.iter().cycle())
            .map(|(byte, mask)| byte ^ mask)
            .skip(1)
            .collect();
        let reply = format!(
            "\0HTTP/1.1 200 OK\r\ncontent-length: {}\r\n\r\n",
            head.len()
        );
        socket
            .write_all(&frame(&[reply.as_bytes(), &head].concat()))
            .await
            .unwrap();
        let _ = socket.read_u8().await;
    });
    let mut reply = answer(101, "");
    for (name, value) in [
        ("upgrade", "websocket"),
        ("connection", "Upgrade"),
        ("sec-websocket-accept", &accept),
        ("sec-websocket-protocol", "v4.channel.k8s.io"),
    ] {
        reply.headers_mut().insert(name, value.parse().unwrap());
    }
    reply
}

#[tokio::test]
async fn a_new_leader_is_another_process() {
    let lease = Script::default();
    lease.set(&[
        (200, r#"{"spec": {"holderIdentity": "a_1"}}"#),
        (200, r#"{"spec": {"holderIdentity": "b_2"}}"#),
    ]);
    let leader = Target::Pod(Pod {
        lease: Some("other/l".into()),
        ..target("n")
    });
    let source = Source::new("s", Connection::new(leader, mock(lease).await), None);
    source.open("a", true, false).await.unwrap();
    assert_eq!(source.close("a").await.unwrap().1.restarts, 1);
    assert_eq!(
        source.read(&select("c"), Read::Delta).unwrap().value,
        Estimate::Above(8.0)
    );
}

#[tokio::test]
async fn several_pods_without_a_lease_warn_once() {
    let source = Source::new(
        "s",
        Connection::new(Target::Pod(target("n")), mock(Script::default()).await),
        None,
    );
    source.open("a", true, false).await.unwrap();
    assert!(source.take_warnings()[0].contains("2 pods match and only `a` is read"));
    source.close("a").await.unwrap();
    assert!(source.take_warnings().is_empty());
}

#[tokio::test]
async fn a_protected_port_gets_the_token_through_a_port_forward() {
    let client = mock(Script::default()).await;
    let proxied = Connection::new(
        Target::Pod(Pod {
            https: true,
            ..target("n")
        }),
        client.clone(),
    );
    assert_refused(
        proxied
            .scrape(std::time::Duration::from_secs(30))
            .await
            .map(drop),
        "needs `auth: true`",
    );
    let forwarded = Connection::new(
        Target::Pod(Pod {
            auth: true,
            ..target("n")
        }),
        client,
    );
    let head = String::from_utf8(forwarded.request("GET", None).await.unwrap().1.into()).unwrap();
    assert!(
        head.starts_with("GET /metrics HTTP/1.1") && head.contains("authorization: Bearer made-up"),
        "{head}"
    );
}

#[tokio::test]
async fn a_tunnel_accepts_a_pod_s_own_certificate() {
    let made = rcgen::generate_simple_self_signed(["pod".to_owned()]).unwrap();
    let key = made.signing_key.serialize_der().try_into().unwrap();
    #[expect(deprecated, reason = "ring is the only provider in the build")]
    let config = rustls::ServerConfig::builder()
        .with_no_client_auth()
        .with_single_cert(vec![made.cert.der().clone()], key);
    let acceptor = tokio_rustls::TlsAcceptor::from(Arc::new(config.unwrap()));
    let (ours, theirs) = tokio::io::duplex(1 << 16);
    tokio::spawn(async move {
        serve_on(acceptor.accept(theirs).await.unwrap(), |_| {
            answer(200, "m 1")
        })
        .await
    });
    let reply = forward::over(ours, true, Request::new(Vec::new()), "the pod")
        .await
        .unwrap();
    assert_eq!(reply.body, "m 1");
}
