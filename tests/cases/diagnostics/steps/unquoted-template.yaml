name: T
params: {pause: {default: 30s, type: duration}}
phases:
- phase: only
  steps:
  - hold: {{ pause }}
