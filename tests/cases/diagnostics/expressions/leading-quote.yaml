name: T
params: {word: abc}
phases:
- phase: only
  steps:
  - check: "a" in word
