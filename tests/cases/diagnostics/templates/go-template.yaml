name: T
phases:
- phase: p{{ .Iteration }}
  steps: [hold: 1s]
