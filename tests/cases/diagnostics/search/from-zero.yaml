name: T
phases:
- phase: only
  steps:
  - search: {from: 0, to: 8}
    as: n
    steps: [hold: 1s]
