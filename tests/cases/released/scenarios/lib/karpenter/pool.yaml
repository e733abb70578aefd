description: Make a NodePool, and wait until Karpenter accepts it.

params:
  name: perfdsl
  narrowed_to: {default: [], help: Further requirements}
objects:
  new_pool: {kind: nodepools.karpenter.sh, name: "{{ name }}"}

steps:
  - apply: ../../../fixtures/karpenter/node-class.yaml
    when: node_class.name == ""
  - apply: ../../../fixtures/karpenter/node-pool.yaml
  - wait: ready(new_pool)
    timeout: 2m
