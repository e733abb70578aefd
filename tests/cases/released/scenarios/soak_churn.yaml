# yaml-language-server: $schema=../grammar/scenario.schema.json
name: SoakChurn
description: Scale a Deployment between two sizes many times, to find what builds up in kube-controller-manager.

include: [lib/soak/params.yaml, lib/deployment/workload.yaml, lib/diag_dir.yaml]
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
