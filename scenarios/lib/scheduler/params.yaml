description: What the scheduler's cases share. Each defines `laptop` and `upstream` as its nodes, initial pods and measured pods.

params:
  size: {default: laptop, choices: [laptop, upstream], help: "`upstream` is scheduler_perf's size, on 5,000 nodes"}
  node_count: {default: -1, min: -1, help: "-1 takes it from `size`"}
  initial_pods: {default: -1, min: -1, help: "Bound before the measurement; -1 takes it from `size`"}
  measured_pods: {default: -1, min: -1, help: "-1 takes it from `size`"}
  min_throughput: {default: 0, type: float, min: 0, help: "The least mean that passes, in pods a second"}
  bind_timeout: {default: 10m, type: duration, help: For each set of pods}
objects:
  pool: {kind: Node, labels: "perfdsl.dev/pool={{ run.id }}"}
metrics:
  scheduler: {when: run.sandbox}
define:
  sizes: if(size == "laptop", laptop, upstream)
  node_total: if(node_count < 0, sizes[0], node_count)
  initial_total: if(initial_pods < 0, sizes[1], initial_pods)
  measured_total: if(measured_pods < 0, sizes[2], measured_pods)
  measured: pods where .metadata.labels.role == "measured"
require: [node_total > 0, measured_total > 0]
