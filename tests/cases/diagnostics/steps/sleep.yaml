name: T
phases:
- phase: only
  steps:
  - sleep: 5s
