description: The sizes and times of a soak.

params:
  base: {default: 25, env: SOAK_BASE, min: 1, help: Replicas between peaks}
  peak: {default: 50, env: SOAK_PEAK, help: Replicas at a peak}
  cycles: {default: 10, env: SOAK_CYCLES, min: 1}
  hold: {default: 30s, type: duration, env: SOAK_HOLD, help: Time spent at each size}
  sandbox_nodes: {default: 30, min: 1}
  growth:
    default: {memory_mb: 1, goroutines: 0.5, objects: 0, status_bytes: 4}
    help: What each figure may gain a cycle before that counts as a leak
  profiles: {default: [], env: SOAK_PROFILES, help: "Kinds of profile to save of the controller in each phase, such as [heap, cpu]"}
require:
  - peak > base
