description: The cycles of a soak. What the controller holds is read at the same point of each, so that a leak shows as a trend.

params:
  controller: {help: The controller's metrics source}
  dependents: {default: 0, help: How many objects the workload has besides its pods}
define:
  base_pods: base * pods_per_replica
  peak_pods: peak * pods_per_replica

phases:
  - repeat: cycles
    as: cycle
    phases:
      - phase: scale-up-c{{ cycle }}
        steps:
          - use: profile.yaml
          - scale: workload
            to: peak * scale_per_replica
          - wait: count(pods where ready) >= peak_pods
            as: peak-pods-ready

      - phase: hold-peak-c{{ cycle }}
        steps:
          - use: profile.yaml
            with: {length: "{{ hold }}"}
          - hold: hold
            while: count(pods where ready) >= peak_pods

      - phase: scale-down-c{{ cycle }}
        steps:
          - use: profile.yaml
          - scale: workload
            to: base * scale_per_replica
          - wait: count(pods) <= base_pods
            as: base-pods-restored

      - phase: hold-base-c{{ cycle }}
        steps:
          - use: profile.yaml
            with: {length: "{{ hold }}"}
          - hold: hold
            while: count(pods) <= base_pods
          - record:
              status_bytes: size(workload.status)
              object_count: count(pods) + dependents
          - when: watched
            steps:
              - scrape: controller
                since: scale-up-c{{ cycle }}
              - record:
                  cycle_cpu: delta(controller.process_cpu_seconds_total)
                  memory_mb: last(controller.process_resident_memory_bytes) / 1Mi
                  goroutines: last(controller.go_goroutines)
          - use: leaks.yaml
            when: cycle == cycles
