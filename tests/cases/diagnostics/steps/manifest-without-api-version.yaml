name: T
phases:
- phase: only
  steps:
  - apply: {kind: Pod}
