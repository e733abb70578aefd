//! Cleaning up after a run that did not. Dropping a session leaves what SIGKILL leaves.

use std::io::Write;

use super::*;
use crate::cluster::{Liveness, Trace, traces};

async fn find(stage: &Stage, id: &str) -> Option<Trace> {
    traces(&stage.other, stage.results.path(), Some(id))
        .await
        .unwrap()
        .pop()
}

#[tokio::test]
async fn a_killed_run_is_undone_from_a_torn_journal() {
    let stage = Stage::shared().await;
    let session = stage.run().await;
    let (id, journal) = (session.options.id.clone(), session.options.journal.clone());
    let theirs = stage.plant(deployment("web", 0)).await;
    session.scale(&theirs, 1, &()).await.unwrap();
    let role = apply(&session, cluster_role()).await;
    assert_eq!(
        find(&stage, &id).await.unwrap().local_liveness(),
        Some(Liveness::Live)
    );
    drop(session);
    let mut file = std::fs::File::options()
        .append(true)
        .open(&journal)
        .unwrap();
    file.write_all(br#"{"changing":{"targ"#).unwrap();

    let listed = traces(&stage.other, Path::new("absent"), None)
        .await
        .unwrap();
    let trace = listed.into_iter().find(|trace| trace.id == id).unwrap();
    assert_eq!(
        (trace.objects, trace.scenario.as_deref()),
        (2, Some("Test"))
    );
    until(async || trace.local_liveness() == Some(Liveness::Over)).await;
    assert_eq!(trace.clean(&stage.other).await.unwrap().left, [""; 0]);
    assert!(stage.is_gone(&role).await);
    assert_eq!(stage.read(&theirs).await["spec"]["replicas"], 0);
    assert!(find(&stage, &id).await.is_none());
}

#[tokio::test]
async fn another_machine_tells_a_live_run_from_a_kept_one_and_needs_only_the_label() {
    let stage = Stage::shared().await;
    let session = stage.run().await;
    let role = apply(&session, cluster_role()).await;
    let journal = &session.options.journal;
    let copy = journal.with_extension("copy");
    std::fs::copy(journal, &copy).unwrap();
    std::fs::rename(&copy, journal).unwrap();
    let trace = find(&stage, &session.options.id).await.unwrap();
    assert_eq!(trace.local_liveness(), None);
    assert_eq!(trace.liveness(&stage.other).await.unwrap(), Liveness::Live);

    session.keep().await;
    std::fs::remove_file(journal).unwrap();
    let trace = find(&stage, &session.options.id).await.unwrap();
    assert!(!trace.has_journal());
    assert_eq!(trace.liveness(&stage.other).await.unwrap(), Liveness::Over);
    assert_eq!(trace.clean(&stage.other).await.unwrap().left, [""; 0]);
    assert!(stage.is_gone(&role).await && stage.is_gone(&session.lease()).await);
}

#[tokio::test]
async fn a_silent_lease_is_over_whatever_time_it_states() {
    let stage = Stage::shared().await;
    let session = stage.run().await;
    let lease = session.lease();
    drop(session);
    stage
        .change(
            &lease,
            json!({"spec": {"renewTime": "2999-01-01T00:00:00.000000Z"}}),
        )
        .await;
    let silence = Duration::from_secs(1);
    assert!(
        !crate::cluster::lease::is_renewed(&stage.other, &lease, silence)
            .await
            .unwrap()
    );
}

#[tokio::test]
async fn a_journal_of_a_later_format_is_refused() {
    let stage = Stage::empty().await;
    let header = json!({"format": 99, "run": "later", "server": stage.other.server()});
    std::fs::write(
        stage.results.path().join("journal.jsonl"),
        header.to_string(),
    )
    .unwrap();
    let trace = find(&stage, "later").await.unwrap();
    assert_mentions(trace.clean(&stage.other).await.unwrap_err(), &["format 99"]);
}
