name: A
sandbox:
  addons:
    - {name: kueue, config: [a], leave_out: APIService}
    - {name: karpenter, values: {a: 1}}
    - {name: grove, inputs: {qsp: 5}}
phases: [{phase: a, steps: [{hold: 1s}]}]
