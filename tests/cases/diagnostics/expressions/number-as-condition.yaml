name: T
phases:
- phase: only
  steps:
  - check: count(pods)
