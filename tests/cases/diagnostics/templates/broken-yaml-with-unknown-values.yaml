name: T
params: {word: abc, sizes: {small: 1}}
phases:
- phase: only
  steps:
  - each: pods
    as: pod
    steps: [apply: fixtures/broken.yaml]
