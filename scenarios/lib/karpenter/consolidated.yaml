description: After a scale-in, wait until Karpenter stops draining nodes, then take the figures.

params:
  total: {type: int, help: How many pods remain}
  within: {default: 20m, type: duration}
define:
  at_size: count(pods) == total and count(pods where ready) == total
  # Karpenter looks for moves every 10 s, and validates one for 15 s before it drains.
  longest_pause: consolidate_after + 40s

steps:
  - wait: at_size
    as: scaled-in
    timeout: within
  # Until the first drain is due, a quiet cluster proves nothing. If Karpenter's first pass comes while only a few nodes
  # are old enough to move and finds nothing, it does not look again for 5 minutes.
  - wait: drains > 0 or elapsed > milestone("scaled-in") + second_look + longest_pause
    timeout: 1m + second_look + longest_pause
  - wait: none(nodes where draining) and at_size
    for: max(quiet, consolidate_after)
    as: consolidated
    timeout: within + max(quiet, consolidate_after)
  - warn: quiet >= longest_pause
    as: quiet outlasts Karpenter's pauses between drains
  - record:
      rounds: drains
  - use: figures.yaml
    with: {stage: consolidation, total: "{{ total }}", end: consolidated}
  - record:
      evaluation_p50: p50(karpenter.karpenter_voluntary_disruption_decision_evaluation_duration_seconds)
      evaluation_p99: p99(karpenter.karpenter_voluntary_disruption_decision_evaluation_duration_seconds)
  # Only Balanced scores its moves, and the counter does not exist before the first. A move counts each time it is scored.
  - when: consolidation_policy == "Balanced"
    record:
      moves_approved: default(delta(karpenter.karpenter_consolidation_moves_total{nodepool=~own_pools, decision="approved"}), 0)
      moves_rejected: default(delta(karpenter.karpenter_consolidation_moves_total{nodepool=~own_pools, decision="rejected"}), 0)
