name: T
metrics: {api: {path: /metrics}}
phases:
- phase: only
  steps:
  - scrape: api
  - check: max(rate(api.x)) > 1
