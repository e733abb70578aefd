name: T
phases:
- phase: only
  steps:
  - repeat: 1000000
    as: n
    steps: [hold: (999999 - n) * 1ms]
