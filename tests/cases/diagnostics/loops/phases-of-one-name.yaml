name: T
phases: [{repeat: 2, phases: [{phase: up, steps: []}]}]
