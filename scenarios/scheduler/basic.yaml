# yaml-language-server: $schema=../../grammar/scenario.schema.json
name: SchedulingBasic
description: The scheduler's throughput for plain pods.

include: [../lib/scheduler/params.yaml]
# Nodes, initial pods, measured pods.
define:
  laptop: "[500, 500, 2000]"
  upstream: "[5000, 1000, 10000]"
# Pods are bound and never start, as where there are no kubelets.
sandbox: {nodes: 0, ready_delay: 24h}

phases:
  - use: ../lib/scheduler/prepare.yaml
  - phase: measure
    steps:
      - use: ../lib/scheduler/measure.yaml

gates:
  - {figure: throughput_mean, better: higher}
