# yaml-language-server: $schema=../../grammar/scenario.schema.json
name: ManyCrds
description: Install many custom resource definitions, use each once, and remove them.

include: [../lib/workloads/api.yaml]
params:
  amount: {default: 100, min: 1}
  group: {default: load.perfdsl.example, help: Two runs on one cluster need one each}
  limit: {default: 10s, type: duration, help: For the p99 from a definition's request to its being established}
objects:
  definitions: {kind: CustomResourceDefinition, labels: "load={{ run.id }}"}

phases:
  - phase: install
    steps:
      - apply: ../../fixtures/workloads/crd.yaml
        count: amount
        rate: qps/s
      - wait: count(definitions where ready) == amount
        as: established
        timeout: 10m
      - record:
          established_p50: p50(time_to(definitions, ready))
          established_p99: p99(time_to(definitions, ready))
      - check: established_p99 < limit
      - use: ../lib/workloads/api_latency.yaml
        with: {resources: customresourcedefinitions}
  # The API server delays creates while their definition is under 2 s old.
  - phase: settle
    steps:
      - hold: 2s
  # A kind's first request makes the API server set up its storage and cache.
  - phase: first-use
    steps:
      - apply:
          apiVersion: "{{ group }}/v1"
          kind: Widget{{ index }}
          metadata: {name: first}
          spec: {size: 1}
        count: amount
        rate: qps/s
  - phase: remove
    steps:
      - delete: definitions
        rate: qps/s
      - wait: none(definitions)
        as: all-gone
        timeout: 10m
