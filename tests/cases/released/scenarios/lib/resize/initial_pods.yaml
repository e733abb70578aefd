description: Waits for the pods that a resize starts from, if there are any.

steps:
  - when: initial > 0
    steps:
      - wait: count(pods) >= initial * pods_per_replica
        as: initial-pods-created
      - wait: count(pods where ready) >= initial * pods_per_replica
        as: initial-pods-ready
