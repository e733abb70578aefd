# yaml-language-server: $schema=../../grammar/scenario.schema.json
name: SchedulingNodeAffinity
description: The scheduler's throughput for pods that require one of two zones.

include: [../lib/scheduler/params.yaml]
# Nodes, initial pods, measured pods.
define:
  laptop: "[500, 500, 2000]"
  upstream: "[5000, 5000, 10000]"
# Pods are bound and never start, as where there are no kubelets.
sandbox: {nodes: 0, ready_delay: 24h}

phases:
  - use: ../lib/scheduler/prepare.yaml
    with: {rule: node-affinity}
  - phase: measure
    steps:
      - use: ../lib/scheduler/measure.yaml
        with: {rule: node-affinity}

gates:
  - {figure: throughput_mean, better: higher}
