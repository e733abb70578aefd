//! `validate` and `plan`: what they accept, and how they point at mistakes.

use crate::support::{Case, repository};

#[test]
fn every_shipped_scenario_is_valid() {
    let folder = repository("scenarios");
    Case::empty()
        .perfdsl(&["validate", folder.to_str().unwrap()])
        .exits(0)
        .says("quickstart.yaml")
        .lacks("warning");
}
