name: T
phases:
- phase: only
  steps:
  - check: [1] == [1]
