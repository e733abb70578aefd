name: n
phases: [{phase: p, steps: [{record: {cost: 1}}]}]
gates: [{figure: cost, max_exponent: 1.5}]
