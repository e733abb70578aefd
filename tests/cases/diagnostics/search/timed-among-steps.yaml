name: T
phases:
- phase: only
  steps:
  - search: {from: 1, to: 8}
    as: n
    steps: [check: 'max(time_to(pods, ready)) < 1s']
