name: T
phases:
- phase: only
  steps:
  - check: p99(time_to(pods, ready)) < 5
