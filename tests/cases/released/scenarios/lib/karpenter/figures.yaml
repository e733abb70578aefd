description: Close a phase's metrics window, record what its report needs, and hold that to the limits.

params:
  stage: {choices: [scaleOut, consolidation]}
  total: {type: int, help: How many pods must be ready}
  end: {type: string, help: The milestone at which the work was done}
define:
  minutes: total_time / 1m

steps:
  - check: count(pods where ready) == total
    as: every pod is ready
  - scrape: karpenter
  - check: restarts(karpenter) == 0
  - record:
      total_time: milestone(end)
      pod_count: count(pods where ready)
      node_count: count(nodes)
      cpu_utilization: utilization(nodes, "cpu")
      memory_utilization: utilization(nodes, "memory")
      karpenter_p95_memory_mb: p95(karpenter.process_resident_memory_bytes) / 1Mi
      karpenter_avg_memory_mb: avg(karpenter.process_resident_memory_bytes) / 1Mi
      karpenter_max_memory_mb: max(karpenter.process_resident_memory_bytes) / 1Mi
      karpenter_p95_cpu_cores: p95(rate(karpenter.process_cpu_seconds_total))
      karpenter_avg_cpu_cores: avg(rate(karpenter.process_cpu_seconds_total))
      karpenter_max_cpu_cores: max(rate(karpenter.process_cpu_seconds_total))
      samples: count(karpenter.process_resident_memory_bytes)
  - {use: limit.yaml, with: {field: total_time_minutes, figure: "{{ minutes }}"}}
  - {use: limit.yaml, with: {field: cpu_util, figure: "{{ cpu_utilization }}", side: over}}
  - {use: limit.yaml, with: {field: memory_util, figure: "{{ memory_utilization }}", side: over}}
  - {use: limit.yaml, with: {field: memory_mb, figure: "{{ karpenter_p95_memory_mb }}"}}
  - {use: limit.yaml, with: {field: cpu_cores, figure: "{{ karpenter_avg_cpu_cores }}"}}
