name: T
phases:
- phase: only
  steps:
  - exec: [echo, "{{ range(1000000) }}"]
  - hold: nope
