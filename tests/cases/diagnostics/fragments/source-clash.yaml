name: T
metrics:
  api: {path: /metrics}
phases:
- phase: only
  steps:
  - use: fixtures/other-source.yaml
