name: T
phases:
- phase: only
  steps:
  - search: {from: 8, to: 1}
    as: n
    steps: [hold: 1s]
