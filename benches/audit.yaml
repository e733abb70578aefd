name: AuditOverhead
description: Writes and then reads, with CPU profiles of the API server. Run it with and without --audit.
metrics: {apiserver: {}}
sandbox: {nodes: 10}
phases:
  - phase: warm
    steps:
      - apply: {apiVersion: v1, kind: ConfigMap, metadata: {name: settings}}
      - hold: 1s
  - phase: pods
    steps:
      - {profile: apiserver, kinds: [cpu], for: 10s}
      - apply: {apiVersion: v1, kind: Pod, metadata: {name: "p-{{ index }}"}, spec: {containers: [{name: c, image: idle}]}}
        count: 500
        rate: 50/s
      - wait: count(pods where ready) == 500
  - phase: reads
    steps:
      - {profile: apiserver, kinds: [cpu], for: 6s}
      - load: [{get: configmap/settings}]
        count: 3000
        rate: 500/s
