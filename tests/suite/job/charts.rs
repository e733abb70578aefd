//! A Job's image has neither Helm nor kustomize, so what they render travels with the scenario.

use super::assert_never_forbidden;
use super::kubelet::Job;
use crate::kubectl::charts::with_sources;
use crate::support::Case;

#[test]
fn a_pod_applies_what_was_rendered_for_it() {
    let case = Case::new(
        r#"
        name: Rendered
        objects:
          notes: {kind: ConfigMap, labels: chart=notes}
          made: {kind: ConfigMap, labels: by=kustomize}
        phases:
          - phase: p
            steps:
              - apply: overlay
              - {apply: "my chart, v1", values: {text: null}, when: false}
              - repeat: 2
                as: round
                steps:
                  - apply: my chart, v1
                    count: 2
                    release: r-{{ round }}-{{ index }}
                    values: values.yaml
              - check: count(made) == 1 and count(notes where .data.namespace == run.namespace and .data.size == "7") == 4
        "#,
    );
    let job = Job::create(with_sources(case).file("values.yaml", "size: 7"), &[]);
    assert!(!format!("{:?}", job.manifests).contains("Chart.yaml"));
    assert_never_forbidden(job.pod(0).wait().exits(0));
}

#[test]
fn a_chart_cannot_read_the_id_of_a_run_to_come() {
    let scenario =
        "name: n\nphases: [{phase: p, steps: [{apply: 'my chart, v1', release: '{{ run.id }}'}]}]";
    let printed = with_sources(Case::new(scenario)).perfdsl(&["job", "scenario.yaml"]);
    printed.exits(2).says("read the run's id");
}
