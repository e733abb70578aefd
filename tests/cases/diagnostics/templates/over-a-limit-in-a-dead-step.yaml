name: T
phases:
- phase: only
  steps:
  - when: false
    exec: [echo, "{% set t = namespace() %}{% set t.t = t %}"]
