description: Keeps up the usage for `load` replicas until the phase has `settled`. The HPA sums over pods, so the first pod carries all of it.

require:
  # One request to resource-consumer busies at most one core.
  - run.sandbox or millicores <= 1000

steps:
  - when: run.sandbox
    patch: pod/consumer-0
    merge:
      metadata:
        annotations: {perfdsl.dev/cpu-usage: "{{ millicores }}m"}

  # Its loads add up and cannot be cancelled, so each lasts until the next is sent.
  - when: not run.sandbox
    repeat: 120
    until: default(milestone("settled") >= 0s, false)
    steps:
      - http:
          pod:
            labels: statefulset.kubernetes.io/pod-name=consumer-0
            port: 8080
            path: /ConsumeCPU
        body: millicores={{ millicores }}&durationSec=15
        content_type: application/x-www-form-urlencoded
      - hold: 15s
