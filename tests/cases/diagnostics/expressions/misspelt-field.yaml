name: T
params: {replicas: 3}
objects: {web: {kind: Deployment, name: web}}
phases:
- phase: only
  steps:
  - check: web.status.replicaz == 1
