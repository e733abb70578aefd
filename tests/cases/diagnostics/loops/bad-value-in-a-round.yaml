name: T
phases:
- phase: only
  steps:
  - repeat: 3
    as: i
    steps: [{hold: -1s * i}]
