name: T
phases:
- phase: only
  steps:
  - each: pods
    as: pod
    steps: [apply: '{{ pod.metadata.name }}']
