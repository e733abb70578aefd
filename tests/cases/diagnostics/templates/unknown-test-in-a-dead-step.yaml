name: T
phases:
- phase: only
  steps:
  - when: false
    exec: [echo, "{{ 1 is nope }}"]
