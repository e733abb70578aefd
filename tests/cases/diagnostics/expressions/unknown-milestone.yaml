name: T
phases:
- phase: only
  steps:
  - check: milestone('up') < 1s
