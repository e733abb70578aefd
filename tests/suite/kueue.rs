//! Kueue's scheduler test, on the real controller.

use crate::support::Case;

#[test]
fn every_workload_is_run_and_kueues_own_metrics_agree() {
    // Upstream's limits are for the full size on its machines. Two are made impossible, to see them judged.
    let limits = r#"{"wall": "1ns", "usage": 0.01, "admission": {"small": "15m", "medium": "1ns", "large": "15m"}}"#;
    let outcome = Case::shipped("kueue/scheduler.yaml")
        .set("cohorts", 1)
        .set("queues_each", 2)
        .set("share", 0.08)
        .set("limits", limits)
        .run();
    outcome
        .exits(1)
        .says(r#"1 of 3 groups failed: {class="medium"}"#);
    let phase = outcome.phase("schedule");
    let checks = phase["checks"].as_array().unwrap().iter();
    let failed = checks.filter(|check| check["passed"] == false && check["warn"] == false);
    assert_eq!(failed.count(), 1, "{phase}");
    for (class, count) in [("small", 56), ("medium", 16), ("large", 8)] {
        assert_eq!(
            phase["records"][format!("created{{class=\"{class}\"}}")],
            count,
            "{phase}"
        );
    }
    let runs = &phase["reactions"].as_array().unwrap().iter();
    let finished = runs
        .clone()
        .find(|one| one["step"].as_str().unwrap().contains("not evicted"));
    assert_eq!(finished.unwrap()["finished"], 80, "{phase}");
}
