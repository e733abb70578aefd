description: Creates the measured pods without a pace, and samples how many are bound each second.

params:
  rule: none
define:
  bound: throughput(measured, scheduled)
steps:
  - apply: ../../../fixtures/scheduler/pod.yaml
    with: {role: measured}
    count: measured_total
    concurrency: 30
  - wait: none(measured where not scheduled)
    as: all-bound
    timeout: bind_timeout
  - record:
      throughput_mean: avg(bound)
      throughput_p50: p50(bound)
      throughput_p90: p90(bound)
      throughput_p95: p95(bound)
      throughput_p99: p99(bound)
      seconds_sampled: count(bound)
  - check: throughput_mean >= min_throughput
    as: throughput
  - when: run.sandbox
    steps:
      - scrape: scheduler
      - record:
          pod_scheduling_p99: p99(scheduler.scheduler_pod_scheduling_sli_duration_seconds)
      - record:
          attempts: count(scheduler.scheduler_scheduling_attempt_duration_seconds)
          attempt_mean: avg(scheduler.scheduler_scheduling_attempt_duration_seconds)
          attempt_p99: p99(scheduler.scheduler_scheduling_attempt_duration_seconds)
        by: [result]
      - record:
          extension_mean: avg(scheduler.scheduler_framework_extension_point_duration_seconds)
          extension_p99: p99(scheduler.scheduler_framework_extension_point_duration_seconds)
        by: [extension_point]
