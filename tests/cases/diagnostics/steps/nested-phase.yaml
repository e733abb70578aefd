name: T
phases:
- phase: only
  steps:
  - phase: inner
    steps: []
