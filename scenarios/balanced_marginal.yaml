# yaml-language-server: $schema=../grammar/scenario.schema.json
name: BalancedMarginal
description: >
  Fill a pool with small and large pods, remove 30% of them, and let the Balanced policy consolidate. The small pods
  are cheap to disrupt in one variant and dear in the other.

include: [lib/karpenter/balanced.yaml]

params:
  replicas: {default: 500, min: 2, help: Pods in each of the two Deployments}
  deletion_cost: {default: 0, help: Of each small pod}
  expected: {default: approved, choices: [approved, rejected]}
variants:
  accept: {deletion_cost: 0, expected: approved}
  reject: {deletion_cost: 2000000000, expected: rejected}

define:
  consolidation_policy: '"Balanced"'
  report_name: '"balanced_marginal_" + variant'
  limits_case: '"basic"'
  kept: floor(replicas * 7 / 10)

sandbox: {nodes: 0, addons: [karpenter]}

phases:
  - phase: scale-out
    steps:
      - use: lib/karpenter/pool.yaml
      - use: lib/karpenter/workload.yaml
        with:
          name: small
          replicas: "{{ replicas }}"
          cpu: 900m
          memory: 3100Mi
          annotations: {controller.kubernetes.io/pod-deletion-cost: "{{ deletion_cost | string }}"}
      - use: lib/karpenter/workload.yaml
        with: {name: large, replicas: "{{ replicas }}", cpu: 3500m, memory: 28Gi}
      - use: lib/karpenter/scaled-out.yaml
        with: {total: "{{ 2 * replicas }}"}

  - phase: consolidation
    steps:
      - {scale: deployment/small, to: kept}
      - {scale: deployment/large, to: kept}
      - use: lib/karpenter/consolidated.yaml
        with: {total: "{{ 2 * kept }}"}
      # What was really moved. Karpenter's own counts are of evaluations, and leave out the dearest nodes.
      - record:
          nodes_drained: sum(entries(nodes, draining))
          small_pods_evicted: count(time_to(pods where .metadata.labels.app == "small", exists))
          large_pods_evicted: count(time_to(pods where .metadata.labels.app == "large", exists))
      # Either variant can meet both decisions, so this only warns.
      - warn: count(karpenter.karpenter_consolidation_score{decision=expected}) > 0
        as: some move was {{ expected }}
