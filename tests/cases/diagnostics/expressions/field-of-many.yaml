name: T
phases:
- phase: only
  steps:
  - check: pods.status.phase == 'x'
