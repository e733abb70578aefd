name: T
params: {replicas: 3}
phases:
- phase: only
  steps:
  - {check: max(replicas, 2) > 1}
