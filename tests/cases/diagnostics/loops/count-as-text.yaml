name: T
phases:
- phase: only
  steps:
  - repeat: '"three"'
    steps: [hold: 1s]
