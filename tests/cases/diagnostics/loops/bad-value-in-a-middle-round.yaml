name: T
phases:
- phase: only
  steps:
  - repeat: 100
    as: n
    steps: [hold: 1s / (n - 77) / (n - 77)]
