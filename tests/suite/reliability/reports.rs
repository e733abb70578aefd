//! The watch of nodes that only a run's report wants.

use super::{Stage, items};
use crate::proxy::{Fault, Rule};

#[test]
fn a_watch_of_nodes_that_the_scenario_does_not_read_may_fail() {
    let stage = Stage::new(
        "
        name: Nodeless
        phases:
          - phase: only
            steps: [use: pause.yaml, {check: none(pods)}]
        ",
    );
    let refusal = Rule::new(Fault::Status(403)).path("/nodes").watch(true);
    stage.proxy.inject(refusal.always());
    let running = super::paused(&stage.case);
    crate::support::eventually("the refusal", || {
        let requests = stage.proxy.requests();
        requests.iter().any(|request| request.fault.is_some())
    });
    super::resume(&stage.case);
    let result = running.wait().exits(0).result();
    assert!(items(&result["blind_intervals"]).is_empty());
    let nodes = &result["counts"][1];
    assert_eq!(nodes["selection"], "nodes");
    assert_eq!(items(&nodes["blind"]).len(), 1, "{nodes}");
}
