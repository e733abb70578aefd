name: T
metrics: {a: {path: /x}}
finally: [{check: last(a.x) > 0}]
phases: [{phase: only, steps: [{hold: 1s}]}]
