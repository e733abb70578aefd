# yaml-language-server: $schema=../grammar/scenario.schema.json
name: ScaleOut
description: Time a small scale-out on Karpenter. It is quick enough to run many times, as a comparison needs.

include: [lib/karpenter/cluster.yaml]

params:
  replicas: {default: 20, min: 1}
  batch_idle:
    default: 1s
    type: duration
    help: Karpenter's BATCH_IDLE_DURATION, which only the sandbox can set
require:
  - run.sandbox or batch_idle == 1s

sandbox:
  nodes: 0
  addons:
    - {name: karpenter, env: {BATCH_IDLE_DURATION: "{{ batch_idle }}"}}

phases:
  - phase: pool
    steps:
      - use: lib/karpenter/pool.yaml

  - phase: scale-out
    steps:
      - use: lib/karpenter/workload.yaml
        with: {name: web, replicas: "{{ replicas }}", cpu: 1, memory: 1Gi}
      - wait: count(pods where ready) == replicas
        as: all-pods-ready
        timeout: 5m
      - record:
          node_count: count(nodes)
