name: T
phases:
- phase: only
  steps:
  - hold: 1s
    hold: 2s
