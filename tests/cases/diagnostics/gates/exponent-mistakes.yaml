name: n
params: {pods: 1, nodes: 1}
matrix: {pods: [1, 2, 4], nodes: [1, 2, 4]}
phases: [{phase: p, steps: [{record: {cost: pods * nodes}}]}]
gates:
  - {figure: cost, max_exponent: 1.5}
  - {figure: cost, max_exponent: 1.5, over: pod}
  - {figure: cost, max_exponent: 15, over: pods}
  - {figure: cost, max_exponent: 1.5, over: pods, better: higher}
  - {figure: cost, over: pods}
