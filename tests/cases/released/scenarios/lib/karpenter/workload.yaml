description: A Deployment on one of the run's pools.

params:
  name: {type: string}
  replicas: {type: int}
  cpu: {type: quantity}
  memory: {type: quantity}
  pool: perfdsl
  annotations: {default: {}}

steps:
  - apply: ../../../fixtures/deployment.yaml
    with:
      requests: {cpu: "{{ cpu }}", memory: "{{ memory }}"}
      node_selector: {karpenter.sh/nodepool: "{{ pool }}"}
      tolerations: '{{ tolerations + [{"key": "perfdsl.dev/benchmark", "operator": "Exists"}] }}'
