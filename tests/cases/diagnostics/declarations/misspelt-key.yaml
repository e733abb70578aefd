name: T
param: {a: 1}
phases: [{phase: only, steps: [{hold: 1s}]}]
