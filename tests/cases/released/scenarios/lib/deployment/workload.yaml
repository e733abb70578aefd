description: A Deployment as the workload of a soak or a resize, and the controller that runs it.

include: [../placement.yaml]
params:
  settle: {default: 60s, type: duration, help: How long the final check waits for the status}
  watch_controller: {default: false, help: Read kube-controller-manager's metrics outside the sandbox too}
  controller_namespace: kube-system
  controller_labels: component=kube-controller-manager
  controller_lease: kube-controller-manager
  controller_port: 10257

objects:
  workload: {kind: Deployment, name: workload}
  pods: {kind: Pod, labels: app=workload}
define:
  pods_per_replica: 2
  # A Deployment's own `replicas` counts pods.
  scale_per_replica: pods_per_replica
  # Managed clusters hide their controller manager.
  watched: run.sandbox or watch_controller
metrics:
  controller_manager:
    when: watched
    pod:
      namespace: "{{ controller_namespace }}"
      labels: "{{ controller_labels }}"
      lease: "{{ controller_lease }}"
      port: "{{ controller_port }}"
      https: true
      auth: true
