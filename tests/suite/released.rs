//! The scenarios of the first release still give the plan that it gave: the same steps and manifests.

use std::fs;

use ring::digest::{SHA256, digest};

use crate::support::{Case, repository};

#[test]
fn the_released_scenarios_are_planned_as_they_were() {
    let folder = repository("tests/cases/released");
    // Each line is `perfdsl plan FILE | sha256sum` by that release, and the file.
    let sums = fs::read_to_string(folder.join("plans.sha256")).unwrap();
    assert_eq!(sums.lines().count(), 17);
    for (sum, file) in sums.lines().filter_map(|line| line.split_once("  ")) {
        let outcome = Case::empty().perfdsl(&["plan", folder.join(file).to_str().unwrap()]);
        let found = digest(&SHA256, outcome.exits(0).stdout.as_bytes());
        let found: String = found
            .as_ref()
            .iter()
            .map(|byte| format!("{byte:02x}"))
            .collect();
        assert_eq!(found, sum, "{file}: {outcome}");
    }
}
