name: T
phases:
- phase: only
  steps:
  - search: {from: 1, to: 8s}
    as: n
    steps: [hold: 1s]
