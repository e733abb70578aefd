//! Figures that are made from every event, when some events never came.

use serde_json::json;

use super::items;
use super::watches::watching;
use crate::proxy::Break;
use crate::support::cluster;

#[test]
fn no_figure_of_events_passes_a_limit_after_some_were_lost() {
    let stage = watching(
        "[{wait: count(notes) == 2, as: both-seen}, {wait: count(notes where done) == 1},
              {check: 'min(time_between(notes, exists, done)) < 1h'},
              {check: 'default(min(time_to_last(notes, done)), 0s) < 1h'},
              {check: 'sum(entries(notes, done)) < 9', by: role},
              {check: 'default(avg(throughput(notes, done)), 1) > 0'},
              {check: 'max(over_time(count(notes))) < 9'},
              {check: 'min(over_time(count(notes))) >= 0', by: role},
              {check: 'sum(entries(notes, done)) >= 1 and max(over_time(count(notes))) >= 2'},
              {check: 'last(over_time(count(notes))) == 1'}]",
    );
    let mut running = stage.reach("observe");
    let [first, second] = ["first", "second"].map(|name| stage.add_note(name, json!({})));
    running.wait_for("both-seen");
    stage.proxy.break_next_watch("/configmaps", Break::Stall);
    cluster().delete(&first);
    cluster().patch(&second, json!({"data": {"state": "done"}}));
    stage.proxy.break_next_watch("/configmaps", Break::Expire);
    let outcome = running.wait();
    let phase = outcome.exits(1).phase("observe");
    let passed = items(&phase["checks"])
        .iter()
        .map(|check| check["passed"] == true);
    let expected = [false, false, false, false, false, false, true, true];
    assert_eq!(Vec::from_iter(passed), expected, "{outcome}");
}
