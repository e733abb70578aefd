name: T
params: {replicas: 3}
phases:
- phase: only
  steps:
  - check: 1 < replicas < 5
