description: The PodCliqueSet has settled at `replicas`, with nothing left over and no restart of the operator.

params:
  replicas: {type: int}
objects:
  cliques: {kind: podcliques.grove.io, labels: app.kubernetes.io/part-of=workload}
  gangs: {kind: podgangs.scheduler.grove.io, labels: app.kubernetes.io/part-of=workload}
define:
  sound: .status.observedGeneration == .metadata.generation and len(.status.lastErrors) == 0
  set_settled: >-
    sound and .status.replicas == replicas
    and .status.availableReplicas == replicas and .status.updatedReplicas == replicas
  clique_settled: sound and .status.readyReplicas == .spec.replicas and .status.updatedReplicas == .spec.replicas
  stale: int(default(.metadata.labels["grove.io/podcliqueset-replica-index"], "-1")) >= replicas

phases:
  - phase: final-check
    steps:
      # This phase starts the moment the last pod has gone, which is before its PodClique and PodGang have.
      - wait: >-
          all(workload, set_settled) and none(cliques where not clique_settled)
          and count(cliques) <= replicas and count(gangs) <= replicas
        timeout: settle
      - check: count(pods) == replicas * pods_per_replica and count(cliques) == replicas and count(gangs) == replicas
        as: nothing-left-over
      - check: none(pods where stale) and none(cliques where stale) and none(gangs where stale)
        as: no-stale-replica-index
      - check: none(pods where deleting) and none(cliques where deleting) and none(gangs where deleting)
        as: nothing-stuck-deleting
      - scrape: grove
        since: deploy
      - check: restarts(grove) == 0
        as: controller-not-restarted
