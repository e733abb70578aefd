name: T
objects: {web: {kind: Deployment, name: web}}
phases:
- phase: only
  steps:
  - wait: ready(web)
    for: 1m
    timeout: 30s
