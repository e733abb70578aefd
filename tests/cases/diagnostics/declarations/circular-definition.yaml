name: T
define: {a: b, b: a}
phases: [{phase: only, steps: [{hold: 1s}]}]
