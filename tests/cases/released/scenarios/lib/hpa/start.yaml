description: Starts the workload at `load` replicas. The HPA is pinned there until it reads that load, and then set free.

params:
  load: {type: int, min: 1}
phases:
  - phase: start
    steps:
      - apply: ../../../fixtures/hpa/consumer.yaml
      - wait: ready(consumer)
      - parallel:
          - use: consume.yaml
          - steps:
              - apply: ../../../fixtures/hpa/autoscaler.yaml
                with: {least: "{{ load }}", most: "{{ load }}"}
              - wait: steady
                timeout: reaction
              - apply: ../../../fixtures/hpa/autoscaler.yaml
                with: {least: 1, most: "{{ max_replicas }}"}
              - wait: ready(consumer) and steady
                as: settled
                timeout: reaction
