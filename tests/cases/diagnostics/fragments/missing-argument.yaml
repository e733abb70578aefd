name: T
params: {word: abc, sizes: {small: 1}}
phases:
- phase: only
  steps:
  - use: fixtures/part.yaml
    with: {}
