name: T
phases:
- phase: only
  steps:
  - check: run.nmespace == 'x'
