name: T
phases:
- phase: only
  steps:
  - check: cuont(pods) > 1
