# yaml-language-server: $schema=../../grammar/scenario.schema.json
name: SchedulerCapacity
description: Find the highest rate of pods at which the p99 time to be scheduled stays under a limit.

include: [../lib/placement.yaml]
params:
  lowest: {default: 10, min: 1, help: "The first rate to try, in pods a second."}
  highest: {default: 2000, min: 2}
  within: {default: 10%, help: How near the answer must be to a rate that fails.}
  limit: {default: 1s, type: duration}
  trial: {default: 30s, type: duration, help: "How long each rate is kept up. A short trial overstates the capacity by limit / trial."}
  sandbox_nodes: {default: 50, min: 1}
  scheduler_qps: {default: 5000, min: 1, help: "In the sandbox, the scheduler's limit on requests a second."}
require: [lowest < highest]
timeout: 3h

sandbox:
  nodes: "{{ sandbox_nodes }}"
  flags:
    kube-scheduler: ["--kube-api-qps={{ scheduler_qps }}", "--kube-api-burst={{ (scheduler_qps // 10) + 1 }}"]

phases:
  - search: {from: lowest, to: highest, within: within}
    as: pods_a_second
    save: capacity
    phases:
      - phase: at-{{ pods_a_second }}
        steps:
          - apply: ../../fixtures/workloads/pod.yaml
            count: ceil(pods_a_second * (trial / 1s))
            rate: pods_a_second/s
          # The backlog must be worked off, or the scheduler would bring it into the next trial.
          - wait: all(pods, scheduled)
            timeout: 5 * trial + 1m
          - check: p99(time_to(pods, scheduled)) < limit
  - phase: answer
    steps:
      - check: capacity >= lowest

gates:
  - {figure: capacity, better: higher}
