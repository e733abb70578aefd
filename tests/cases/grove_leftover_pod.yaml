name: GroveLeftoverPod
description: Plants a pod as a scale-down might leave it behind. Grove's final check must fail.

include: [../../scenarios/lib/grove/workload.yaml]
timeout: 5m
sandbox: {addons: [grove]}

phases:
  - phase: deploy
    steps:
      - apply: ../../fixtures/grove/podcliqueset.yaml
        with: {replicas: 2}
      - wait: count(pods where ready) >= 2 * pods_per_replica
      - apply:
          apiVersion: v1
          kind: Pod
          metadata:
            name: leftover
            labels: {app.kubernetes.io/part-of: workload, grove.io/podcliqueset-replica-index: "2"}
          spec:
            containers: [{name: idle, image: "{{ image }}"}]
  - use: ../../scenarios/lib/grove/final_check.yaml
    with: {replicas: 2}
