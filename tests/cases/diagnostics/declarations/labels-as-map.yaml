name: T
objects: {a: {kind: Job, labels: 'app: web'}}
phases: [{phase: only, steps: [{hold: 1s}]}]
