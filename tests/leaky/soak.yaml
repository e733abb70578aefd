name: LeakySoak
description: The shipped soak, with the controller of this folder as the one that is watched.

include: [../../scenarios/lib/soak/params.yaml, ../../scenarios/lib/placement.yaml]
params:
  leak: false
  url: {default: "", help: "The controller's metrics, outside a sandbox"}
sandbox:
  addons: [{name: addon.yaml, env: {LEAK: "{{ leak }}"}}]
objects:
  workload: {kind: Deployment, name: workload}
define:
  pods_per_replica: 2
  scale_per_replica: 2
  watched: true
metrics:
  leaky: {url: "{{ url }}"}

phases:
  - phase: deploy
    steps:
      - use: ../../scenarios/lib/deployment/deploy.yaml
        with: {replicas: "{{ base }}"}
      - wait: ready(workload)
  - use: ../../scenarios/lib/soak/cycles.yaml
    with: {controller: "{{ leaky }}"}
