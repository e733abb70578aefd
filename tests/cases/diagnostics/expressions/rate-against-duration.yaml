name: T
metrics: {api: {path: /metrics}}
phases:
- phase: only
  steps:
  - scrape: api
  - check: rate(api.cpu_seconds_total) < 3s
