name: T
phases:
- phase: only
  steps:
  - each: 3
    as: n
    steps: [hold: 1s]
