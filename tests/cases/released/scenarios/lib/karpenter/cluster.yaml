description: Where Karpenter runs, and the nodes that it makes for this run.

params:
  node_class:
    default: {group: karpenter.kwok.sh, kind: KWOKNodeClass, name: ""}
    help: The node class of every pool. With no name, the run makes a KWOKNodeClass.
  requirements:
    default:
      - {key: karpenter.kwok.sh/instance-size, operator: Lt, values: ["32"]}
    help: What every pool requires, besides Linux and on-demand capacity
  image: registry.k8s.io/pause:3.10
  tolerations: []
  karpenter_namespace: kube-system
  karpenter_labels: app.kubernetes.io/name=karpenter
  karpenter_lease: {default: karpenter-leader-election, help: Names the pod to scrape. Empty without leader election.}
  karpenter_port: 8080
  karpenter_url: {default: "", help: "Karpenter's metrics, if it does not run in a pod"}
require:
  - node_class.name != "" or node_class.kind == "KWOKNodeClass"

objects:
  nodes: {kind: Node, labels: "perfdsl.dev/benchmark={{ run.id }}"}

metrics:
  karpenter:
    url: "{{ karpenter_url }}"
    pod:
      namespace: "{{ karpenter_namespace }}"
      labels: "{{ karpenter_labels }}"
      lease: "{{ karpenter_lease }}"
      port: "{{ karpenter_port }}"
    sample:
      every: 5s
      series: [process_resident_memory_bytes, process_cpu_seconds_total]
