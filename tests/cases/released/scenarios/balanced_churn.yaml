# yaml-language-server: $schema=../grammar/scenario.schema.json
name: BalancedChurn
description: >
  Halve a Deployment, restore it and halve it again, under each policy. A policy that chases every saving removes nodes
  that it soon needs back.

include: [lib/karpenter/balanced.yaml]

params:
  replicas: {default: 400, min: 2}
  consolidation_policy: {default: Balanced, choices: [WhenEmptyOrUnderutilized, Balanced]}
variants:
  baseline: {consolidation_policy: WhenEmptyOrUnderutilized}
  balanced: {consolidation_policy: Balanced}

define:
  report_name: '"balanced_churn_" + variant'
  limits_case: '"churn"'
  half: floor(replicas / 2)

sandbox: {nodes: 0, addons: [karpenter]}

phases:
  - phase: scale-out
    steps:
      - use: lib/karpenter/pool.yaml
      - use: lib/karpenter/workload.yaml
        with: {name: churn, replicas: "{{ replicas }}", cpu: 900m, memory: 3100Mi}
      - use: lib/karpenter/scaled-out.yaml
        with: {total: "{{ replicas }}"}

  - phase: consolidation
    steps:
      - each:
          - {name: halved, size: "{{ half }}"}
          - {name: restored, size: "{{ replicas }}"}
          - {name: halved-again, size: "{{ half }}"}
        as: turn
        steps:
          - {scale: deployment/churn, to: turn.size}
          - wait: count(pods) == turn.size and count(pods where ready) == turn.size
            as: "{{ turn.name }}"
            timeout: 15m
          - hold: 2 * consolidate_after
      - use: lib/karpenter/consolidated.yaml
        with: {total: "{{ half }}"}
      - record:
          nodes_created: default(delta(karpenter.karpenter_nodes_created_total), 0)
