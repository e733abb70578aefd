name: T
metrics: {api: {path: /metrics}}
phases:
- phase: only
  steps:
  - scrape: api
  - check: quantile(api.x, 99) > 1
