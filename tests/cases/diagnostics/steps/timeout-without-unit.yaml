name: T
objects: {web: {kind: Deployment, name: web}}
phases:
- phase: only
  steps:
  - wait: ready(web)
    timeout: 30
