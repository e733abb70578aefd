name: T
phases:
- phase: only
  steps:
  - delete: pods
    rate: 50
