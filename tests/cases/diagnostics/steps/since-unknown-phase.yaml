name: T
metrics: {api: {path: /metrics}}
phases:
- phase: only
  steps:
  - scrape: api
    since: later
