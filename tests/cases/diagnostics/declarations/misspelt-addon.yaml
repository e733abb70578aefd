name: T
sandbox: {addons: [karpenetr]}
phases: [{phase: only, steps: [{hold: 1s}]}]
