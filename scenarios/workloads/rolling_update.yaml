# yaml-language-server: $schema=../../grammar/scenario.schema.json
name: RollingUpdate
description: Roll a Deployment, and time each new pod's start and each old pod's termination.

include: [../lib/placement.yaml]
params:
  replicas: {default: 100, min: 1}
  max_surge: {default: 25%, help: A number of pods or a percentage}
  max_unavailable: {default: 25%, help: A number of pods or a percentage}
  grace_period: {default: 30, min: 0, help: "The pods' terminationGracePeriodSeconds"}
  startup_limit: {default: 5s, type: duration, help: For the p99 from a new pod's appearance to its readiness}
  termination_limit: {default: 35s, type: duration, help: For the p99 from an old pod's deletion to its going}
sandbox: {nodes: 10, ready_delay: 500ms}
objects:
  web: {kind: Deployment, name: web}
  web_pods: {kind: Pod, labels: app=web}
define:
  old: web_pods where .metadata.labels.revision == "old"
  new: web_pods where .metadata.labels.revision == "new"
  scheduling: time_between(new, exists, scheduled)
  startup: time_between(new, exists, ready)
  termination: time_between(old, deleting, gone)

phases:
  - phase: deploy
    steps:
      - apply:
          apiVersion: apps/v1
          kind: Deployment
          metadata: {name: web}
          spec:
            replicas: "{{ replicas }}"
            selector: {matchLabels: {app: web}}
            strategy:
              rollingUpdate:
                maxSurge: "{{ max_surge if '%' in max_surge else max_surge | int }}"
                maxUnavailable: "{{ max_unavailable if '%' in max_unavailable else max_unavailable | int }}"
            template:
              metadata: {labels: {app: web, revision: old}}
              spec:
                terminationGracePeriodSeconds: "{{ grace_period }}"
                nodeSelector: "{{ node_selector }}"
                tolerations: "{{ tolerations }}"
                containers:
                  - {name: idle, image: "{{ image }}", resources: {requests: {cpu: 1m, memory: 10Mi}}}
      - wait: ready(web) and count(old where ready) == replicas
        timeout: 10m
  - phase: roll
    steps:
      - patch: web
        merge: {spec: {template: {metadata: {labels: {revision: new}}}}}
      - wait: count(new where ready) == replicas
        as: new-ready
        timeout: 30m
      - wait: none(old)
        as: old-gone
        timeout: 30m
      - record:
          scheduling_p50: p50(scheduling)
          scheduling_p99: p99(scheduling)
          startup_p50: p50(startup)
          startup_p99: p99(startup)
          termination_p50: p50(termination)
          termination_p99: p99(termination)
          terminated: count(termination)
          fewest_ready: min(over_time(count(web_pods where ready)))
          most_pods: max(over_time(count(web_pods)))
      - check: p99(startup) <= startup_limit
        as: pod-startup
      - check: p99(termination) <= termination_limit
        as: pod-termination

gates:
  - {figure: startup_p99}
  - {figure: termination_p99}
