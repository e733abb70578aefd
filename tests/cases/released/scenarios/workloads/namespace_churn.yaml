# yaml-language-server: $schema=../../grammar/scenario.schema.json
name: NamespaceChurn
description: Create many namespaces with an application each, then replace the oldest, cycle after cycle.

include: [../lib/placement.yaml, ../lib/workloads/api.yaml]
params:
  namespaces: {default: 50, min: 1}
  replicas: {default: 2, min: 1, help: Pods in each namespace}
  replaced: {default: 10, min: 1, help: Namespaces that each cycle replaces}
  cycles: {default: 3, min: 0}
require:
  - replaced <= namespaces
sandbox: {nodes: 10}
objects:
  tenants: {kind: Namespace, labels: "load={{ run.id }}"}
  pods: {kind: Pod, namespace: "*", labels: "load={{ run.id }}"}
define:
  whole: count(tenants where ready) == namespaces and count(pods where ready) == namespaces * replicas

phases:
  - phase: create
    steps:
      - use: ../lib/workloads/tenants.yaml
        with: {after: 0, amount: "{{ namespaces }}"}
      - wait: whole
        as: all-ready
        timeout: 10m
      - use: ../lib/workloads/api_latency.yaml
        with: {resources: namespaces|configmaps|secrets|deployments|services}
  - repeat: cycles
    as: cycle
    phases:
      - phase: remove-c{{ cycle }}
        steps:
          - delete: tenants where int(.metadata.labels["number"]) <= cycle * replaced
            rate: qps/s
          - wait: count(tenants) == namespaces - replaced
            as: removed
            timeout: 10m
      - phase: replace-c{{ cycle }}
        steps:
          - use: ../lib/workloads/tenants.yaml
            with: {after: "{{ namespaces + (cycle - 1) * replaced }}", amount: "{{ replaced }}"}
          - wait: whole
            as: replaced
            timeout: 10m
