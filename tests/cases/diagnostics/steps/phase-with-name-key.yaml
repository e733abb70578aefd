name: T
phases:
- name: p
  steps: []
