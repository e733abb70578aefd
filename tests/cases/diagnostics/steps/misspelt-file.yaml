name: T
phases:
- phase: only
  steps:
  - apply: misspelt-flie.yaml
