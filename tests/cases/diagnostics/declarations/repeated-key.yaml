name: T
name: Again
phases: [{phase: only, steps: [{hold: 1s}]}]
