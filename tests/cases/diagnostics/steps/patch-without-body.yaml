name: T
objects: {web: {kind: Deployment, name: web}}
phases:
- phase: only
  steps:
  - patch: web
