# yaml-language-server: $schema=../grammar/scenario.schema.json
name: BalancedBaseline
description: >
  Fill a pool with small and large pods, remove 30% of them, and consolidate for any saving at all. This is what
  balanced_marginal.yaml is compared with.

include: [lib/karpenter/balanced.yaml]

params:
  replicas: {default: 500, min: 2, help: Pods in each of the two Deployments}

define:
  consolidation_policy: '"WhenEmptyOrUnderutilized"'
  report_name: '"balanced_baseline"'
  limits_case: '"basic"'
  kept: floor(replicas * 7 / 10)

sandbox: {nodes: 0, addons: [karpenter]}

phases:
  - phase: scale-out
    steps:
      - use: lib/karpenter/pool.yaml
      - use: lib/karpenter/workload.yaml
        with: {name: small, replicas: "{{ replicas }}", cpu: 900m, memory: 3100Mi}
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
