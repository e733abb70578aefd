name: T
params: {replicas: 3}
phases:
- phase: only
  steps:
  - record: {replicas: 1}
