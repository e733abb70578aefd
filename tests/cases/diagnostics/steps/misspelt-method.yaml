name: T
phases:
- phase: only
  steps:
  - http: /healthz
    method: GTE
