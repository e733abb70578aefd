name: T
objects: {web: {kind: Deployment, name: web}}
phases:
- phase: only
  steps:
  - hold: 1s
    wait: ready(web)
