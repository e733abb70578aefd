name: T
phases:
- phase: only
  steps:
  - wait: count(pods where redy) > 1
