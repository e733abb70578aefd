name: T
params: {nodes: 9}
finally: [{wait: count(nodes) > 1}]
phases: [{phase: only, steps: [{hold: 1s}]}]
