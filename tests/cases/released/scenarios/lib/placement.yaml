description: What a workload's idle pods run, and where.

params:
  image: registry.k8s.io/pause:3.10
  node_selector: {default: {}}
  tolerations: []
