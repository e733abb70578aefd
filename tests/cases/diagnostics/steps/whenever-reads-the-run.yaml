name: T
phases:
- phase: only
  steps:
  - whenever: pods where elapsed > 1s
    steps: [hold: 1s]
