# yaml-language-server: $schema=../../grammar/scenario.schema.json
name: ApiIntensive
description: Create, patch and delete many small objects, and check the API server's latency for each.

include: [../lib/placement.yaml, ../lib/workloads/api.yaml]
params:
  apps: {default: 100, min: 1, help: "Each is a ConfigMap, a Secret, a Deployment and a Service"}
  replicas: {default: 0, min: 0, help: Pods of each}
objects:
  settings: {kind: ConfigMap, labels: "load={{ run.id }}"}
  passwords: {kind: Secret, labels: "load={{ run.id }}"}
  deployments: {kind: Deployment, labels: "load={{ run.id }}"}
  services: {kind: Service, labels: "load={{ run.id }}"}
define:
  resources_written: '"configmaps|secrets|deployments|services"'

phases:
  - phase: create
    steps:
      - apply: ../../fixtures/workloads/app.yaml
        with: {name: "app-{{ index }}", namespace: "{{ run.namespace }}"}
        count: apps
        rate: qps/s
      - wait: count(deployments where ready) == apps
        as: created
        timeout: 10m
      - use: ../lib/workloads/api_latency.yaml
        with: {resources: "{{ resources_written }}"}
  - phase: patch
    steps:
      - patch: settings
        merge: {data: {GREETING: changed}}
        rate: qps/s
      - patch: services
        json: [{op: add, path: /metadata/labels/patched, value: "yes"}]
        rate: qps/s
      - patch: deployments
        strategic: {spec: {template: {spec: {containers: [{name: idle, env: [{name: ROUND, value: "2"}]}]}}}}
        rate: qps/s
      - wait: count(deployments where ready) == apps
        as: rolled-out
        timeout: 10m
      - check: all(settings, .data["GREETING"] == "changed") and all(services, .metadata.labels["patched"] == "yes")
        as: patches-landed
      - use: ../lib/workloads/api_latency.yaml
        with: {resources: "{{ resources_written }}"}
  - phase: delete
    steps:
      - {delete: deployments, rate: qps/s}
      - {delete: services, rate: qps/s}
      - {delete: settings, rate: qps/s}
      - {delete: passwords, rate: qps/s}
      - wait: none(deployments) and none(services) and none(settings) and none(passwords) and none(pods)
        as: all-gone
        timeout: 10m
      - use: ../lib/workloads/api_latency.yaml
        with: {resources: "{{ resources_written }}"}
