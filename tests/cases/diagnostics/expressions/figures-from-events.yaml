name: T
metrics:
  api: {path: /metrics, sample: {series: [go_goroutines]}}
phases:
- phase: only
  steps:
  - wait: none(pods where gone)
  - check: entries(pods, ready) < 2
  - check: max(time_between(pods, ready)) < 1s
  - check: over_time(count(pods)) < 2
  - check: count(over_time(count(pods))) < 2
  - check: max(over_time(p99(pods, .spec.priority))) < 2
  - check: max(over_time(last(api.go_goroutines))) < 2
