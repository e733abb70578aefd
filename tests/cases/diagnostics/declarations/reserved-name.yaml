name: T
params: {run: 1}
phases: [{phase: only, steps: [{hold: 1s}]}]
