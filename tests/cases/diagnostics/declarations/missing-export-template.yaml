name: T
exports: [{template: nope.j2, to: x}]
phases: [{phase: only, steps: [{hold: 1s}]}]
