description: Wait for a scale-out's pods, then take its figures.

params:
  total: {type: int, help: How many pods}

steps:
  - wait: count(pods where ready) == total
    as: all-pods-ready
    timeout: 15m
  - use: figures.yaml
    with: {stage: scaleOut, total: "{{ total }}", end: all-pods-ready}
  - record:
      decision_p50: p50(karpenter.karpenter_pods_scheduling_decision_duration_seconds)
      decision_p99: p99(karpenter.karpenter_pods_scheduling_decision_duration_seconds)
