name: T
phases:
- phase: only
  steps:
  - repeat: 2.5
    steps: [hold: 1s]
