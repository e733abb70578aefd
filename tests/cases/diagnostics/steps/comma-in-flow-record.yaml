name: T
params: {replicas: 3}
phases:
- phase: only
  steps:
  - record: {most: max(replicas, 2)}
