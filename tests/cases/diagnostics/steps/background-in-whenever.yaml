name: T
phases:
- phase: only
  steps:
  - whenever: pods
    steps:
    - background: [hold: 1s]
