description: Deletes the workload. The milestone has Grove's name for any kind, so that the same scripts read it.

phases:
  - phase: delete
    steps:
      - delete: workload
      - wait: none(workload)
        as: pcs-deleted
