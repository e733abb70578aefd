# yaml-language-server: $schema=../../grammar/scenario.schema.json
name: SchedulingPodAffinity
description: The scheduler's throughput for pods that must share a zone with each other.

include: [../lib/scheduler/params.yaml]
# Nodes, initial pods, measured pods.
define:
  laptop: "[500, 500, 1500]"
  upstream: "[5000, 5000, 5000]"
# Pods are bound and never start, as where there are no kubelets.
sandbox: {nodes: 0, ready_delay: 24h}

phases:
  - use: ../lib/scheduler/prepare.yaml
    with: {rule: pod-affinity}
  - phase: measure
    steps:
      - use: ../lib/scheduler/measure.yaml
        with: {rule: pod-affinity}

gates:
  - {figure: throughput_mean, better: higher}
