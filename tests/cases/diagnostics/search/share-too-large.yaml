name: T
phases:
- phase: only
  steps:
  - search: {from: 1, to: 8, within: 200%}
    as: n
    steps: [hold: 1s]
