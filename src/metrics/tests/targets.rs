//! Targets on a real API server.

use std::sync::Arc;

use http::Request;
use serde_json::{Value as Json, json};

use super::server::{answer, serve_on};
use super::{assert_refused, select};
use crate::cluster::{self, Client};
use crate::metrics::{Auth, Connection, PodSelector, Pods, Read, Source, Target, forward};
use crate::sandbox::testing;
use crate::stats::{Estimate, Statistic};

pub async fn connect(kubeconfig: &std::path::Path) -> Client {
    let target = cluster::RestConfig::load(Some(kubeconfig), None)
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

pub fn target(namespace: &str) -> Pods {
    Pods {
        namespace: namespace.into(),
        selector: PodSelector::Labels("app in (c)".into()),
        port: "http".into(),
        path: "/metrics".into(),
        lease: None,
        all: false,
        https: false,
        auth: Auth::None,
    }
}

pub fn pod(name: &str) -> Json {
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
        Connection::new(
            Target::Path("/metrics".into()),
            client.clone(),
            Arc::default(),
        ),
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

    let before = client.requests().total;
    source.open("b", true, false).await.unwrap();
    let (moved, window) = source.close("b").await.unwrap();
    // A scrape and a list of the identity Leases, at each end.
    assert_eq!(client.requests().total - before, 4);
    assert_eq!((window.instances, window.unread), (vec![], None));
    assert!(
        moved
            .iter()
            .all(|series| series.labels.get("instance").is_none())
    );
}

#[tokio::test]
async fn a_sandbox_process_is_sampled_over_tls_with_its_token() {
    let connection =
        Connection::local(testing::sandbox().replicas("scheduler"), "/metrics").unwrap();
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
    let mut leader = Pods {
        selector: PodSelector::Service("c".into()),
        port: "80".into(),
        lease: Some("leader".into()),
        ..target("metrics-targets")
    };
    assert_refused(
        leader.resolve(&client, None).await,
        "service `metrics-targets/c` does not exist",
    );
    let spec = json!({"selector": {"app": "c"}, "ports": [{"port": 80, "targetPort": "http"}]});
    create(
        &client,
        &format!("{base}/services"),
        json!({"metadata": {"name": "c"}, "spec": spec}),
    )
    .await;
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
            .is_ok_and(|pods| pods.len() == 2)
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
    let [holder] = &leader.resolve(&client, None).await.unwrap()[..] else {
        panic!("a lease has one holder");
    };
    assert_eq!((holder.name.as_str(), holder.port), ("c-10", 8080));
    assert_eq!(
        any.resolve(&client, Some(&holder.uid)).await.unwrap()[0].name,
        "c-10"
    );
    leader.port = "web".into();
    assert_refused(
        leader.resolve(&client, None).await,
        "has no port `web`; it declares `80`",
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
            Some(answer(200, "m 1"))
        })
        .await
    });
    let reply = forward::over(ours, true, Request::new(Vec::new()), "the pod")
        .await
        .unwrap();
    assert_eq!(reply.body, "m 1");
}
