name: T
phases:
- phase: only
  steps:
  - repeat: 12h
    as: n
    steps:
    - when: n == 500
      check: count(pds) > 0
