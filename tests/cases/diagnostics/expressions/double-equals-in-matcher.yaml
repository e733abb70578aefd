name: T
metrics: {api: {path: /metrics}}
phases:
- phase: only
  steps:
  - scrape: api
  - check: delta(api.x{code=='200'}) > 1
