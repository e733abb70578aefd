# yaml-language-server: $schema=../../grammar/scenario.schema.json
name: SchedulingPodAntiAffinity
description: The scheduler's throughput for pods that each need a host of their own.

include: [../lib/scheduler/params.yaml]
# Nodes, initial pods, measured pods.
define:
  laptop: "[1500, 200, 1200]"
  upstream: "[5000, 1000, 2000]"
require: [initial_total + measured_total <= node_total]
# Pods are bound and never start, as where there are no kubelets.
sandbox: {nodes: 0, ready_delay: 24h}

phases:
  - use: ../lib/scheduler/prepare.yaml
    with: {rule: anti-affinity}
  - phase: measure
    steps:
      - use: ../lib/scheduler/measure.yaml
        with: {rule: anti-affinity}

gates:
  - {figure: throughput_mean, better: higher}
