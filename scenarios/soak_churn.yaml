# yaml-language-server: $schema=../grammar/scenario.schema.json
name: SoakChurn
description: Scale a Deployment between two sizes many times, to find what builds up in kube-controller-manager.

include: [lib/soak/sizes.yaml, lib/deployment/workload.yaml, lib/diag_dir.yaml]
params:
  growth:
    # While it warms up, kube-controller-manager gains up to 1 MiB a cycle, in steps of up to 4.
    default: {memory_mb: 2, goroutines: 0.5, objects: 0, status_bytes: 4}
    help: What each figure may gain a cycle before that counts as a leak
timeout: 60m
sandbox: {nodes: "{{ sandbox_nodes }}"}
objects:
  replica_sets: {kind: ReplicaSet, labels: app=workload}
define:
  dependents: count(replica_sets)

phases:
  - phase: deploy
    steps:
      - use: lib/deployment/deploy.yaml
        with: {replicas: "{{ base }}"}
      - wait: count(pods where ready) >= base * pods_per_replica
        as: base-pods-ready

  - use: lib/soak/cycles.yaml
    with: {controller: "{{ controller_manager }}", dependents: "{{ dependents }}"}

  - use: lib/deployment/final_check.yaml
    with: {replicas: "{{ base }}"}
