name: T
phases:
- phase: only
  steps:
  - check: utilization(nodes, 'cpu') > 500m
