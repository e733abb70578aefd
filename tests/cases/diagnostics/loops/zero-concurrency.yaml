name: T
phases:
- phase: only
  steps:
  - repeat: 2
    concurrency: 0
    steps: [hold: 1s]
