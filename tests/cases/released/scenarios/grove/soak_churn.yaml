# yaml-language-server: $schema=../../grammar/scenario.schema.json
name: SoakChurn
description: Scale a PodCliqueSet between two sizes many times, to find what builds up in Grove's operator.

include: [../lib/soak/params.yaml, ../lib/grove/workload.yaml, ../lib/diag_dir.yaml]
timeout: 60m
sandbox: {nodes: "{{ sandbox_nodes }}", addons: [grove]}
objects:
  cliques: {kind: podcliques.grove.io, labels: app.kubernetes.io/part-of=workload}
  gangs: {kind: podgangs.scheduler.grove.io, labels: app.kubernetes.io/part-of=workload}
define:
  dependents: count(cliques) + count(gangs)

phases:
  - phase: deploy
    steps:
      - apply: ../../fixtures/grove/podcliqueset.yaml
        with: {replicas: "{{ base }}"}
      - wait: count(pods where ready) >= base * pods_per_replica
        as: base-pods-ready

  - use: ../lib/soak/cycles.yaml
    with: {controller: "{{ grove }}", dependents: "{{ dependents }}"}

  - use: ../lib/grove/final_check.yaml
    with: {replicas: "{{ base }}"}
