# yaml-language-server: $schema=../../grammar/scenario.schema.json
name: SchedulingWithChurn
description: The scheduler's throughput while a node, a pod that fits nowhere and a Service come and go.

include: [../lib/scheduler/params.yaml]
# Nodes, initial pods, measured pods.
define:
  laptop: "[500, 0, 2000]"
  upstream: "[5000, 0, 10000]"
objects:
  passing_node: {kind: Node, name: "{{ run.id }}-churn"}
  passing_service: {kind: Service, name: churn}
# Pods are bound and never start, as where there are no kubelets.
sandbox: {nodes: 0, ready_delay: 24h}

phases:
  - use: ../lib/scheduler/prepare.yaml
  - phase: measure
    steps:
      - background:
          - repeat: bind_timeout
            steps:
              - parallel:
                  - hold: 1s
                  - apply:
                      - ../../fixtures/scheduler/node.yaml
                      - ../../fixtures/scheduler/pod.yaml
                      - apiVersion: v1
                        kind: Service
                        metadata: {name: churn}
                        spec: {selector: {role: churn}, ports: [{port: 80}]}
                    with: {name: "{{ run.id }}-churn", room: 0, role: churn, cpu: 9, urgent: true}
              - parallel:
                  - hold: 1s
                  - delete: passing_node
                  - delete: pods where .metadata.labels.role == "churn"
                  - delete: passing_service
      - use: ../lib/scheduler/measure.yaml

gates:
  - {figure: throughput_mean, better: higher}
