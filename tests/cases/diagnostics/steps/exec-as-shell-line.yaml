name: T
phases:
- phase: only
  steps:
  - exec: echo hi
