//! Kubeconfigs, discovery and permissions.

use std::os::unix::fs::PermissionsExt;

use super::*;
use crate::cluster::Need;

#[tokio::test]
async fn kinds_resolve_as_in_kubectl() {
    let client = connect(kubeconfig()).await;
    for (typed, resource) in [
        ("Pod", "pods"),
        ("po", "pods"),
        ("events", "events"),
        ("events.events", "events.events.k8s.io"),
        ("deploy.v1.apps", "deployments.apps"),
        ("Deployment.apps", "deployments.apps"),
    ] {
        assert_eq!(client.resolve(typed).await.unwrap().resource(), resource);
    }
    assert_eq!(client.requests().by_verb["discover"], 2);
    assert_eq!(
        client.resolve("hpa.v1.autoscaling").await.unwrap().version,
        "v1"
    );
    let error = client.resolve("Deploymnet").await.unwrap_err();
    assert!(error.is_unknown_kind());
    assert_mentions(error, &["did you mean `Deployment`?"]);
    let error = client
        .resolve_manifest("v1", "Deployment")
        .await
        .unwrap_err();
    assert_mentions(error, &["did you mean `apps/v1 Deployment`?"]);
}

#[tokio::test]
async fn the_kubeconfig_for_programs_is_private_and_works() {
    let folder = tempfile::tempdir().unwrap();
    let copy = folder.path().join("config");
    let target = RestConfig::load(Some(kubeconfig()), None)
        .await
        .unwrap()
        .unwrap();
    assert!(target.is_loopback());
    target.write_kubeconfig(&copy).unwrap();
    assert_eq!(copy.metadata().unwrap().permissions().mode() & 0o777, 0o600);
    assert!(connect(&copy).await.version().starts_with("v1."));
}

#[tokio::test]
async fn a_bad_kubeconfig_is_explained_without_being_quoted() {
    let error = RestConfig::load(Some(kubeconfig()), Some("prod"))
        .await
        .err()
        .unwrap();
    assert_mentions(error, &["no context `prod`, only `"]);
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, "users:\n- name: a\n  user: {token: hunter2\n").unwrap();
    let error = RestConfig::load(Some(file.path()), None)
        .await
        .err()
        .unwrap()
        .to_string();
    assert_mentions(&error, &["is malformed"]);
    assert!(!error.contains("hunter2"));
}

#[tokio::test]
async fn a_user_confined_to_a_namespace_can_run_and_is_told_what_is_denied() {
    let stage = Stage::shared().await;
    let rbac = "rbac.authorization.k8s.io";
    stage
        .plant(json!({
            "apiVersion": format!("{rbac}/v1"), "kind": "Role", "metadata": {"name": "r"},
            "rules": [{"apiGroups": ["*"], "resources": ["configmaps", "leases"], "verbs": ["*"]}],
        }))
        .await;
    stage
        .plant(json!({
            "apiVersion": format!("{rbac}/v1"), "kind": "RoleBinding", "metadata": {"name": "r"},
            "roleRef": {"apiGroup": rbac, "kind": "Role", "name": "r"},
            "subjects": [{"kind": "User", "name": "guest"}],
        }))
        .await;
    let mut target = RestConfig::load(Some(kubeconfig()), None)
        .await
        .unwrap()
        .unwrap();
    target.config.auth_info.impersonate = Some("guest".into());
    let client = Client::connect(&target).await.unwrap();
    let need = async |verb, kind| Need {
        verb,
        kind: client.resolve(kind).await.unwrap(),
        namespace: Some(stage.namespace.clone()),
    };
    until(async || client.require(&[need("create", "cm").await]).await.is_ok()).await;
    let error = client
        .require(&[need("create", "deploy").await, need("watch", "nodes").await])
        .await
        .unwrap_err();
    assert_mentions(
        error,
        &["create `deployments.apps` in `cluster-", "watch `nodes`"],
    );

    let session = stage.session(client.clone(), true);
    session.open().await.unwrap();
    let made = apply(&session, config_map("a", json!({}))).await;
    let error = try_apply(&session, deployment("web", 1), false)
        .await
        .unwrap_err();
    assert_mentions(error, &["403", "cannot create resource \"deployments\""]);
    assert_eq!(client.requests().retries, 0);
    clean(&session).await;
    assert!(stage.is_gone(&made).await);
}

#[tokio::test]
async fn a_dry_run_is_strict_and_needs_no_namespace() {
    let client = connect(kubeconfig()).await;
    let mut manifest = deployment("web", 1);
    client.dry_run(&manifest, &unique("absent")).await.unwrap();
    manifest["spec"]["replicsa"] = 1.into();
    assert_mentions(
        client.dry_run(&manifest, "default").await.unwrap_err(),
        &["spec.replicsa"],
    );
}

#[tokio::test]
async fn a_plugins_certificate_is_renewed_after_a_401() {
    let folder = tempfile::tempdir().unwrap();
    let printed = folder.path().join("credential");
    let issue = |certificate: String, key: String| {
        let credential =
            json!({"status": {"clientCertificateData": certificate, "clientKeyData": key}});
        std::fs::write(&printed, credential.to_string()).unwrap();
    };
    let unknown = rcgen::generate_simple_self_signed([]).unwrap();
    issue(unknown.cert.pem(), unknown.signing_key.serialize_pem());
    let mut target = RestConfig::load(Some(kubeconfig()), None)
        .await
        .unwrap()
        .unwrap();
    let first = folder.path().join("first");
    std::fs::rename(&printed, &first).unwrap();
    let of_sandbox =
        |name| std::fs::read_to_string(kubeconfig().with_file_name("tls").join(name)).unwrap();
    issue(of_sandbox("client.crt"), of_sandbox("client.key"));
    let script = r#"if [ -e "$0" ]; then cat "$0"; rm "$0"; else cat "$1"; fi"#;
    let user = json!({"exec": {"command": "sh", "args": ["-c", script, first, printed], "interactiveMode": "Never"}});
    target.config.auth_info = serde_json::from_value(user).unwrap();
    let client = Client::connect(&target).await.unwrap();
    assert_eq!(client.requests().by_status["401"], 1);
    assert_eq!(client.bearer_token().await.unwrap(), None);
    client.resolve("pods").await.unwrap();
}
