description: The measured phase of a resize.

define:
  final_pods: final * pods_per_replica

phases:
  - phase: scale-up
    when: final > initial
    steps:
      - scale: workload
        to: final * scale_per_replica
      - wait: count(pods) >= final_pods
        as: all-pods-created
      - wait: count(pods where ready) >= final_pods
        as: all-pods-ready

  - phase: scale-down
    when: final < initial
    steps:
      - scale: workload
        to: final * scale_per_replica
      # Not `==`: a controller may remove too many before it puts some back.
      - wait: count(pods) <= final_pods
        as: pods-at-target
