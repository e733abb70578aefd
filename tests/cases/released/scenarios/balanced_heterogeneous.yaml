# yaml-language-server: $schema=../grammar/scenario.schema.json
name: BalancedHeterogeneous
description: >
  Run many small pods on one pool and a few large ones on another, remove 40% of each, and consolidate under each
  policy. Balanced weighs a move against its own pool, so the figures are also given per pool.

include: [lib/karpenter/balanced.yaml]

params:
  replicas: {default: 300, min: 6, help: Pods on the dense pool. The sparse pool gets a third as many.}
  consolidation_policy: {default: Balanced, choices: [WhenEmptyOrUnderutilized, Balanced]}
  family_label: karpenter.kwok.sh/instance-family
  families: {default: {dense: c, sparse: m}}
variants:
  baseline: {consolidation_policy: WhenEmptyOrUnderutilized}
  balanced: {consolidation_policy: Balanced}

define:
  report_name: '"balanced_heterogeneous_" + variant'
  limits_case: '"heterogeneous"'
  sparse_replicas: floor(replicas / 3)
  dense_kept: floor(replicas * 6 / 10)
  sparse_kept: floor(sparse_replicas * 6 / 10)

sandbox: {nodes: 0, addons: [karpenter]}

phases:
  - phase: scale-out
    steps:
      - each: [dense, sparse]
        as: group
        steps:
          - use: lib/karpenter/pool.yaml
            with:
              name: perfdsl-{{ group }}
              narrowed_to: [{key: "{{ family_label }}", operator: In, values: ["{{ families[group] }}"]}]
      - use: lib/karpenter/workload.yaml
        with: {name: dense, pool: perfdsl-dense, replicas: "{{ replicas }}", cpu: 500m, memory: 1Gi}
      - use: lib/karpenter/workload.yaml
        with: {name: sparse, pool: perfdsl-sparse, replicas: "{{ sparse_replicas }}", cpu: 2500m, memory: 8Gi}
      - use: lib/karpenter/scaled-out.yaml
        with: {total: "{{ replicas + sparse_replicas }}"}
      - use: lib/karpenter/per-pool.yaml
        with: {groups: [dense, sparse]}

  - phase: consolidation
    steps:
      - {scale: deployment/dense, to: dense_kept}
      - {scale: deployment/sparse, to: sparse_kept}
      - use: lib/karpenter/consolidated.yaml
        with: {total: "{{ dense_kept + sparse_kept }}", within: 25m}
      - use: lib/karpenter/per-pool.yaml
        with: {groups: [dense, sparse], moves: true}
