description: The Deployment has settled at `replicas`, with nothing left over and no restart of its controller.

params:
  replicas: {type: int}
objects:
  replica_sets: {kind: ReplicaSet, labels: app=workload}
define:
  target: replicas * pods_per_replica

phases:
  - phase: final-check
    steps:
      - wait: ready(workload) and workload.status.replicas == target and workload.status.availableReplicas == target
        timeout: settle
      - check: count(pods) == target and count(replica_sets) == 1
        as: nothing-left-over
      - check: none(pods where deleting) and none(replica_sets where deleting)
        as: nothing-stuck-deleting
      - when: watched
        steps:
          - scrape: controller_manager
            since: deploy
          - check: restarts(controller_manager) == 0
            as: controller-not-restarted
