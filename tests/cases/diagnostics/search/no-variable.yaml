name: T
phases:
- phase: only
  steps:
  - search: {from: 1, to: 8}
    steps: [hold: 1s]
