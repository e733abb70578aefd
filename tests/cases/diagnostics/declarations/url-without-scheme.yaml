name: T
metrics: {a: {url: 'localhost:80'}}
phases: [{phase: only, steps: [{hold: 1s}]}]
