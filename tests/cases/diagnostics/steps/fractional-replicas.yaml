name: T
objects: {web: {kind: Deployment, name: web}}
phases:
- phase: only
  steps:
  - scale: web
    to: 1.5
