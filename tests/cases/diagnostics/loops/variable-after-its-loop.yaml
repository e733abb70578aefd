name: T
phases:
- phase: only
  steps:
  - repeat: 2
    as: n
    steps: [hold: 1s]
  - check: n > 1
