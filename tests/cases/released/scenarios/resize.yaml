# yaml-language-server: $schema=../grammar/scenario.schema.json
name: Resize
description: Resize a steady Deployment once, so that the measured phase holds only the work of the change.

include: [lib/resize/params.yaml, lib/deployment/workload.yaml, lib/diag_dir.yaml]
timeout: 15m
sandbox: {nodes: "{{ sandbox_nodes }}"}

variant_env: {name: TEST_PATTERN, prefix: Test_}
variants:
  ScaleUp_Tiny: {from: 0, to: 5, sandbox_nodes: 5}
  ScaleUp_FromZero: {from: 0, to: 500}
  ScaleUp_SmallDelta: {from: 500, to: 550}
  ScaleUp_LargeDelta: {from: 250, to: 500}
  ScaleDown_Tiny: {from: 5, to: 0, sandbox_nodes: 5}
  ScaleDown_ToZero: {from: 500, to: 0}
  ScaleDown_SmallDelta: {from: 550, to: 500}
  ScaleDown_LargeDelta: {from: 500, to: 250}

phases:
  - phase: deploy
    steps:
      - use: lib/deployment/deploy.yaml
        with: {replicas: "{{ initial }}"}
      - use: lib/resize/initial_pods.yaml
      - wait: ready(workload)
  - use: lib/resize/resize.yaml
  - use: lib/deployment/final_check.yaml
    with: {replicas: "{{ final }}"}
  - use: lib/resize/delete.yaml
