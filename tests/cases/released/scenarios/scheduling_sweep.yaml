# yaml-language-server: $schema=../grammar/scenario.schema.json
name: SchedulingSweep
description: >
  Time one pass of Karpenter's scheduler over more and more pods. The pods are made before their pool, so that a single
  pass meets them all.

include: [lib/karpenter/cluster.yaml]

params:
  replicas: {default: 100, min: 1}
matrix:
  replicas: [1, 50, 100, 500, 1000, 1500, 2000, 5000, 10000, 20000]

timeout: 2h
sandbox: {nodes: 0, addons: [karpenter]}

objects:
  claims: {kind: nodeclaims.karpenter.sh, labels: "perfdsl.dev/benchmark={{ run.id }}"}
define:
  passes: karpenter.karpenter_scheduler_scheduling_duration_seconds{controller="provisioner"}

phases:
  - phase: create
    steps:
      - apply: ../fixtures/karpenter/diverse-deployments.yaml
      - wait: count(pods where .status.conditions[*].reason == ["Unschedulable"]) == replicas

  - phase: schedule
    steps:
      - use: lib/karpenter/pool.yaml
      - wait: count(claims) >= 1
      - scrape: karpenter
      # Karpenter times a pass twice: its solver alone, and with the work around it. A pass that finds no pool adds one.
      - check: count(passes) in [2, 3]
        as: the window holds one pass
      - check: sum(passes) / 2 < 1m
        as: the pass met every pod before Karpenter's limit of a minute
      - record:
          per_scheduling: sum(passes) / 2
          per_pod: sum(passes) / 2 / replicas
          pods_per_second: replicas * 1s / (sum(passes) / 2)
      - wait: count(pods where ready) == replicas
      - record:
          node_count: count(nodes)
