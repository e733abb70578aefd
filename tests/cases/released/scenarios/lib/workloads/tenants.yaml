description: Creates numbered namespaces, each with a small application.

params:
  after: {type: int, help: The number before the first}
  amount: {type: int}
define:
  number: after + index
steps:
  - apply:
      - apiVersion: v1
        kind: Namespace
        metadata:
          name: "{{ namespace }}"
          labels:
            load: "{{ run.id }}"
            number: "{{ number | string }}"
      - ../../../fixtures/workloads/app.yaml
    with: {name: app, namespace: "{{ run.id }}-{{ number }}"}
    count: amount
    rate: qps/s
