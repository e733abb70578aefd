description: A PodCliqueSet as the workload of a soak or a resize, and the operator that runs it.

include: [../placement.yaml]
params:
  settle: {default: 60s, type: duration, help: How long the final check waits for the statuses}
  controller_namespace: grove-system
  controller_labels: app.kubernetes.io/name=grove-operator
  controller_lease: grove-operator-leader-election
  controller_port: 9445
  controller_pprof_port: 2753

objects:
  workload: {kind: podcliquesets.grove.io, name: workload}
  pods: {kind: Pod, labels: app.kubernetes.io/part-of=workload}
define:
  pods_per_replica: 2
  scale_per_replica: 1
  watched: true
metrics:
  grove:
    pod:
      namespace: "{{ controller_namespace }}"
      labels: "{{ controller_labels }}"
      lease: "{{ controller_lease }}"
      port: "{{ controller_port }}"
    pprof: {port: "{{ controller_pprof_port }}"}
