# yaml-language-server: $schema=../grammar/scenario.schema.json
name: PreferencePolicy
description: >
  Provision a node for each of many pods whose preference cannot be met. Under Respect, Karpenter tries the preference
  and then relaxes it; under Ignore, it never tries.

include: [lib/karpenter/cluster.yaml]

params:
  replicas: {default: 10000, min: 1}
  policy: {default: Respect, choices: [Respect, Ignore]}
  zones: [test-zone-a, test-zone-b, test-zone-c, test-zone-d]
  karpenter_deployment: karpenter
  karpenter_container: controller
variants:
  Respect: {policy: Respect}
  Ignore: {policy: Ignore}

timeout: 2h
sandbox:
  nodes: 0
  addons:
    - {name: karpenter, env: {PREFERENCE_POLICY: "{{ policy }}"}}

objects:
  controller: {kind: Deployment, namespace: "{{ karpenter_namespace }}", name: "{{ karpenter_deployment }}"}
  controller_pods: {kind: Pod, namespace: "{{ karpenter_namespace }}", labels: "{{ karpenter_labels }}"}

phases:
  - phase: setup
    steps:
      - when: not run.sandbox
        steps:
          # Cleanup puts the Deployment back as it was.
          - patch: controller
            strategic:
              spec:
                template:
                  spec:
                    containers:
                      - name: "{{ karpenter_container }}"
                        env: [{name: PREFERENCE_POLICY, value: "{{ policy }}"}]
          # An old pod can go on leading until it is gone.
          - wait: ready(controller) and none(controller_pods where deleting)
            as: reconfigured
            timeout: 10m
      - use: lib/karpenter/pool.yaml

  - phase: scale-out
    steps:
      - apply: ../fixtures/karpenter/preference-deployment.yaml
      - wait: count(pods where ready) == replicas
        as: all-pods-ready
      - scrape: karpenter
      - record:
          node_count: count(nodes)
          decision_p50: p50(karpenter.karpenter_pods_scheduling_decision_duration_seconds)
          decision_p99: p99(karpenter.karpenter_pods_scheduling_decision_duration_seconds)
          karpenter_max_memory_mb: max(karpenter.process_resident_memory_bytes) / 1Mi
          karpenter_cpu_time: delta(karpenter.process_cpu_seconds_total)
      - check: node_count >= replicas
        as: each pod has a node of its own
      - check: restarts(karpenter) == 0
