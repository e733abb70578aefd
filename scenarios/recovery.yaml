# yaml-language-server: $schema=../grammar/scenario.schema.json
name: Recovery
description: Restart a controller in the middle of a rollout, and give the time to catch up and the peak memory of its cold start.

include: [lib/placement.yaml]

params:
  deployments: {default: 10, min: 1, help: Each variant sets it}
  replicas: {default: 10, min: 4, help: "Of each Deployment, which replaces them one at a time"}
  signal: {default: term, choices: [term, kill]}
  down_for: {default: 0s, type: duration, help: How long the controller stays down; a pod cannot be kept down}
  limit: {default: 10m, type: duration, help: How long each wait may take}
  foreign: {default: false, help: Allows deleting the controller's pod on a cluster that is not the sandbox}
  controller_namespace: kube-system
  controller_labels: component=kube-controller-manager
  controller_lease: {default: kube-controller-manager, help: Empty if the controller has one pod and no lease}
  controller_port: 10257
  controller_secure: {default: true, help: Its metrics want HTTPS and a token}
variants:
  small: {deployments: 10}
  medium: {deployments: 50}
  large: {deployments: 200}

sandbox:
  nodes: ceil(deployments * (replicas + 1) / 80)
  # So that even a small rollout is still under way when the controller ends.
  ready_delay: 500ms

objects:
  workloads: {kind: Deployment, owned: true}
define:
  total: deployments * replicas
  updated: .metadata.annotations.revision == "2"
metrics:
  controller_manager:
    pod:
      namespace: "{{ controller_namespace }}"
      labels: "{{ controller_labels }}"
      lease: "{{ controller_lease }}"
      port: "{{ controller_port }}"
      https: controller_secure
      auth: controller_secure
    sample: {every: 1s, series: [process_resident_memory_bytes]}

gates:
  - {figure: catch_up, better: lower}
  - {figure: cold_start_memory, better: lower}
  - {figure: back, better: neither}
  - {figure: rolled-out, better: neither}

phases:
  - phase: deploy
    steps:
      - apply: ../fixtures/deployment.yaml
        count: deployments
        with: {name: "app-{{ index }}"}
      - wait: ready(workloads)
        timeout: limit
      - scrape: controller_manager
      - record:
          warm_memory: last(controller_manager.process_resident_memory_bytes)

  - phase: recover
    steps:
      - patch: workloads
        merge:
          spec:
            strategy: {rollingUpdate: {maxSurge: 1, maxUnavailable: 0}}
            template: {metadata: {annotations: {revision: "2"}}}
      - wait: count(pods where updated and ready) >= total / 4
        timeout: limit
      - record:
          pods_to_go: total - count(pods where updated and ready)
      - restart: controller_manager
        signal: "{{ signal }}"
        down_for: down_for
        foreign: foreign
        timeout: limit
        as: back
      - wait: ready(workloads) and count(pods where updated and ready) == total
        as: rolled-out
        timeout: limit
      - record:
          downtime: milestone("back") - milestone("back.began")
          catch_up: milestone("rolled-out") - milestone("back.began")
          cold_start_memory: peak_memory(controller_manager)
      - scrape: controller_manager
      - check: restarts(controller_manager) == 1
        as: restarted-once
      # Otherwise the rollout did not need this controller, or ended while it was shutting down.
      - check: catch_up > downtime
        as: rollout-outlasted-the-restart
