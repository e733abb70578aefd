description: >
  What the consolidation benchmarks share. Each also has `consolidation_policy`, `report_name` (the start of its files'
  names) and `limits_case` (its part of the thresholds' keys).

include: [cluster.yaml]

params:
  consolidate_after: {default: 30s, type: duration, min: 0s}
  quiet: {default: 3m, type: duration, min: 1s, help: Consolidation is over once no node has drained for this long}
  second_look: {default: 5m, type: duration, min: 0s, help: How much longer to wait for a first drain that has not come}
  output_dir: {default: "", env: OUTPUT_DIR, help: Where to write Karpenter's two report files for each phase}
  thresholds:
    env: KARPENTER_PERF_THRESHOLDS
    help: Limits that fail the run. Each replaces its default in limit.yaml.
    default:
      basic/scaleOut: &unset {total_time_minutes: null, cpu_util: null, memory_util: null, memory_mb: null, cpu_cores: null}
      basic/consolidation: *unset
      churn/scaleOut: *unset
      churn/consolidation: *unset
      heterogeneous/scaleOut: *unset
      heterogeneous/consolidation: *unset
require:
  - consolidate_after % 1s == 0s

define:
  own_pools: '"perfdsl(-.*)?"'
  draining: deleting or "karpenter.sh/disrupted" in .spec.taints[*].key
  drains: episodes(count(nodes where draining) > 0)

exports:
  - template: ../../../fixtures/karpenter/performance-report.yaml
    to: "{{ output_dir }}/{{ report_name }}_{{ phase.name | replace('-', '_') }}_performance_report.json"
    per: phase
    when: output_dir != "" and phase.records.total_time != null
  - template: ../../../fixtures/karpenter/latency.yaml
    to: "{{ output_dir }}/{{ report_name }}_{{ phase.name | replace('-', '_') }}_latency.json"
    per: phase
    when: output_dir != "" and phase.records.total_time != null
