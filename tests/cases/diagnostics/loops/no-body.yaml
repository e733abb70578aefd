name: T
phases:
- phase: only
  steps:
  - repeat: 2
