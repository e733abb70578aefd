name: T
phases:
- phase: only
  steps:
  - check: made > 1
  - record: {made: 1}
