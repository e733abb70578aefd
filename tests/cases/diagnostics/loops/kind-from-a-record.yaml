name: T
phases:
- phase: only
  steps:
  - record: {kind: '"pod"'}
  - delete: '{{ kind }}/a'
