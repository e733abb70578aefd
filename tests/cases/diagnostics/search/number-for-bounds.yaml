name: T
phases:
- phase: only
  steps:
  - search: 100
    as: n
    steps: [hold: 1s]
