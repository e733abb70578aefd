name: T
params: {word: abc, sizes: {small: 1}}
phases:
- phase: only
  steps:
  - repeat: 1h
    as: n
    steps:
    - use: fixtures/one.yaml
      with: {n: '{{ n }}'}
