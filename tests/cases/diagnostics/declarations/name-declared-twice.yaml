name: T
params: {a: 1}
define: {a: 2}
phases: [{phase: only, steps: [{hold: 1s}]}]
