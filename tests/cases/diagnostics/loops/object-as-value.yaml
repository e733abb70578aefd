name: T
phases:
- phase: only
  steps:
  - each: pods
    as: pod
    steps: [exec: [echo, '{{ pod }}']]
