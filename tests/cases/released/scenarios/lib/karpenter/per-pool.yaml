description: Record figures for each pool `perfdsl-GROUP`, once the phase has scraped Karpenter.

params:
  groups: {type: list}
  moves: false
define:
  pool: '"perfdsl-" + group'
  members: nodes where .metadata.labels["karpenter.sh/nodepool"] == pool

steps:
  - each: groups
    as: group
    steps:
      - record:
          "{{ group }}_node_count": count(members)
          "{{ group }}_cpu_utilization": utilization(members, "cpu")
          "{{ group }}_memory_utilization": utilization(members, "memory")
      - each: [approved, rejected]
        as: decision
        when: moves and consolidation_policy == "Balanced"
        steps:
          - record:
              "{{ group }}_moves_{{ decision }}": >-
                default(delta(karpenter.karpenter_consolidation_moves_total{nodepool=pool, decision=decision}), 0)
