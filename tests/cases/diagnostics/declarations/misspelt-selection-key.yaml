name: T
objects: {a: {knd: Job}}
phases: [{phase: only, steps: [{hold: 1s}]}]
