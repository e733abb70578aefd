name: T
params: {word: abc}
phases:
- phase: only
  steps:
  - check: word == "a: b"
