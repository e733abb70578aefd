description: Makes the nodes, and binds the initial pods.

params:
  zones: 1
  rule: none
  cpu: 100m
phases:
  - phase: prepare
    steps:
      - apply: ../../../fixtures/scheduler/priority-class.yaml
      - apply: ../../../fixtures/scheduler/node.yaml
        with: {name: "{{ run.id }}-{{ index }}", zone: "{{ index % zones }}"}
        count: node_total
      # Only kwok can start these nodes.
      - wait: all(pool, ready and "node.kubernetes.io/not-ready" not in .spec.taints[*].key)
        timeout: bind_timeout
      - apply: ../../../fixtures/scheduler/pod.yaml
        with: {role: initial}
        count: initial_total
      - wait: none(pods where not scheduled)
        timeout: bind_timeout
