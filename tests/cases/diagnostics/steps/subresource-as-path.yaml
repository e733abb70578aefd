name: T
phases:
- phase: only
  steps:
  - {patch: deployment/web, subresource: /status, merge: {status: {}}}
