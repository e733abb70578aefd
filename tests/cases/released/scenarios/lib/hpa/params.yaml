description: The parameters of an HPA case.

params:
  loads: {type: list, help: "The loads in turn, in replicas"}
  expect: {type: list, help: "For each load but the first, the sizes that must follow"}
  up_window: {default: 0s, type: duration, help: Stabilization window for scaling up}
  down_window: {default: 0s, type: duration, help: Stabilization window for scaling down}
  up_limit: {default: {}, help: "`Pods` or `Percent` that a period may add"}
  down_limit: {default: {}, help: "`Pods` or `Percent` that a period may remove"}
  period: {default: 1m, type: duration}
  disabled: {default: neither, choices: [neither, scaleUp, scaleDown]}
  stay: {default: 210s, type: duration, help: How long a disabled direction is watched}
  time_scale: {default: 1.0, min: 0, help: "Multiplies the windows, `period` and `stay`"}
  reaction: {default: 150s, type: duration, help: What the metrics pipeline and the controller may add to a window}
  sync_period: {default: 15s, type: duration, help: The HPA controller's sync period outside the sandbox}
  request: {default: 500m, type: quantity, help: Each pod's CPU request}
  target: {default: 25, min: 1, help: "Target utilization, in percent"}
  max_replicas: {default: 10, min: 1}
  old_formula: {default: false, help: "Use 110m a replica, which falls short from 9 replicas"}
  image: registry.k8s.io/e2e-test-images/resource-consumer:1.13
  node_selector: {default: {}}
  tolerations: []

define:
  # An HPA takes whole seconds.
  up_seconds: round(up_window * time_scale / 1s)
  down_seconds: round(down_window * time_scale / 1s)
  period_seconds: round(period * time_scale / 1s)
  # A window opens at the last sync that saw the old load, one before we can see the new one.
  slack: if(run.sandbox, 2s, sync_period) + 1s

require:
  - len(loads) >= 2 and len(expect) == len(loads) - 1
  # Anything shorter could not be told from no window at all.
  - up_window == 0 or up_window * time_scale >= 2 * slack
  - down_window == 0 or down_window * time_scale >= 2 * slack
  - period * time_scale >= 2 * slack and stay * time_scale >= 2 * slack
