name: T
phases:
- phase: only
  steps:
  - check: all(pods, status.phase == 'x')
