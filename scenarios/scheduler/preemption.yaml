# yaml-language-server: $schema=../../grammar/scenario.schema.json
name: SchedulingWithPreemption
description: The scheduler's throughput while five large pods a second displace others from full nodes.

include: [../lib/scheduler/params.yaml]
# Nodes, initial pods, measured pods.
define:
  laptop: "[500, 2000, 1500]"
  upstream: "[5000, 20000, 5000]"
# Four initial pods leave a node room for four measured ones, and for no large one.
require: [initial_total == 4 * node_total, measured_total <= 3 * node_total]
# Pods are bound and never start, as where there are no kubelets.
sandbox: {nodes: 0, ready_delay: 24h}

phases:
  - use: ../lib/scheduler/prepare.yaml
    with: {cpu: 900m}
  - phase: measure
    steps:
      - background:
          - apply: ../../fixtures/scheduler/pod.yaml
            with: {role: preemptor, cpu: 3, urgent: true}
            # Each leaves its node room for only one measured pod, and all of those must still fit.
            count: min(node_total, floor((4 * node_total - measured_total) / 3))
            rate: 5/s
      - use: ../lib/scheduler/measure.yaml
      - record:
          displaced: initial_total - count(pods where .metadata.labels.role == "initial")

gates:
  - {figure: throughput_mean, better: higher}
