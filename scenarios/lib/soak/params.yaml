description: The sizes and times of a soak, and the growth that it allows.

include: [sizes.yaml]
params:
  growth:
    default: {memory_mb: 1, goroutines: 0.5, objects: 0, status_bytes: 4}
    help: What each figure may gain a cycle before that counts as a leak
