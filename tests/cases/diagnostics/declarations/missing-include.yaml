name: T
include: [nope.yaml]
phases: [{phase: only, steps: [{hold: 1s}]}]
