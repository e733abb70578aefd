name: T
metrics: {api: {path: /metrics}}
phases:
- phase: only
  steps:
  - scrape: api
  - check: api.requests_total > 1
