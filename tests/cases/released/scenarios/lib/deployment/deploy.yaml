description: Creates the Deployment.

params:
  replicas: {type: int}
steps:
  - apply: ../../../fixtures/deployment.yaml
    with: {name: workload, replicas: "{{ replicas * pods_per_replica }}"}
