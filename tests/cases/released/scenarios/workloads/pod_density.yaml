# yaml-language-server: $schema=../../grammar/scenario.schema.json
name: PodDensity
description: Fill every node with bare pods at a steady rate, and time each pod's start.

include: [../lib/placement.yaml, ../lib/workloads/api.yaml]
params:
  pods_per_node: {default: 30, min: 1}
  node_labels: {default: "", help: "Which nodes to count, as a selector; set node_selector to match"}
  limit: {default: 5s, type: duration, help: For the p99 from a pod's request to its readiness}
  sandbox_nodes: {default: 20, min: 1}
sandbox: {nodes: "{{ sandbox_nodes }}"}
objects:
  workers: {kind: Node, labels: "{{ node_labels }}"}

phases:
  - phase: fill
    steps:
      - record:
          wanted: pods_per_node * count(workers where ready and not .spec.unschedulable)
      - apply: ../../fixtures/workloads/pod.yaml
        count: wanted
        rate: qps/s
      - wait: count(pods where ready) == wanted
        as: all-ready
        timeout: 10m
      - check: p99(time_to(pods, ready)) < limit
        as: pod-startup
      - use: ../lib/workloads/api_latency.yaml
        with: {resources: pods}
  - phase: empty
    steps:
      - delete: pods
        rate: qps/s
      - wait: none(pods)
        as: all-gone
        timeout: 10m
