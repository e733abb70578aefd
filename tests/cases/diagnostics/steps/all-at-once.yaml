name: T
params: {replicas: 3, pause: {default: 30s, type: duration}, word: abc, sizes: {small: 1}}
objects: {web: {kind: Deployment, name: web}}
phases:
- phase: only
  steps:
  - when: replicas > 5
    steps:
    - hold: puase
    - apply: fixtures/a.yaml
    - apply: fixtures/b.yaml
    - use: fixtures/part.yaml
  - check: nope > nada
