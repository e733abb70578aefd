name: T
params: {sizes: {small: 1}}
phases:
- phase: only
  steps:
  - check: sizes.smal == 1
