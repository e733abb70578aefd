name: T
phases:
- phase: only
  steps:
  - check: all(pods, .metadata.labels.app-name == 'x')
