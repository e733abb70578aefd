name: T
params: {replicas: 3}
phases:
- phase: only
  steps:
  - check: count(pods) >= {{ replicas }}
