name: T
phases:
- phase: only
  steps:
  - {patch: deployment/web, subresource: scale, merge: {spec: {replicas: 1}}}
