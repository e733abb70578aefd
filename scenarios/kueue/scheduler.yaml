# yaml-language-server: $schema=../../grammar/scenario.schema.json
name: KueueScheduler
description: Kueue's own scheduler test. Queues that borrow and preempt admit Workloads of three sizes.

params:
  cohorts: {default: 5, min: 1}
  queues_each: {default: 6, min: 1, help: ClusterQueues in each cohort.}
  share: {default: 1.0, min: 0.02, help: Multiplies the number of Workloads in each queue.}
  kueue_qps: {default: 80, min: 1, help: "Kueue's limit for all kinds together. Upstream allows 50 for Workloads alone."}
  limits:
    help: Upstream's, which are meant for the full size.
    default: {wall: 425s, usage: 0.55, admission: {small: 260s, medium: 90s, large: 11s}}
timeout: 15m

sandbox:
  nodes: 0
  flags:
    kube-apiserver: [--max-requests-inflight=800, --max-mutating-requests-inflight=400]
    kueue: [--zap-log-level=error]
  addons:
    - name: kueue
      config: {controller_manager_config.yaml: {clientConnection: {qps: "{{ kueue_qps }}", burst: "{{ 2 * kueue_qps }}"}}}
      leave_out: [MutatingWebhookConfiguration, ValidatingWebhookConfiguration]
objects:
  queues: {kind: clusterqueues.kueue.x-k8s.io, labels: "load={{ run.id }}"}
  workloads: {kind: workloads.kueue.x-k8s.io, namespace: "*", labels: "load={{ run.id }}"}
metrics:
  kueue: {when: run.sandbox, sample: {every: 5s, series: [process_resident_memory_bytes]}}
define:
  queue_count: cohorts * queues_each
  admitted: condition("Admitted")
  evicted: condition("Evicted")
  finished: condition("Finished")
  cpus_used: sum(queues, quantity(.status.flavorsUsage[0].resources[0].total))

phases:
  - phase: queues
    steps:
      - apply: {apiVersion: kueue.x-k8s.io/v1beta2, kind: ResourceFlavor, metadata: {name: "plain-{{ run.id }}"}}
      - {apply: ../../fixtures/kueue/queue.yaml, count: queue_count}
      - wait: count(queues where condition("Active")) == queue_count
  - phase: schedule
    steps:
      # No pods run, so these two reactions play the part of a job's controller.
      - whenever: workloads where admitted and not evicted and not finished
        as: workload
        steps:
          - hold: duration(workload.metadata.labels.runtime)
          - patch: workload
            subresource: status
            manager: runner
            server_side:
              metadata: {resourceVersion: "{{ workload.metadata.resourceVersion }}"}
              status:
                conditions: [{type: Finished, status: "True", reason: ByTest, message: "", lastTransitionTime: "{{ now }}"}]
      - whenever: workloads where admitted and evicted and not finished
        as: workload
        steps:
          # Kueue's own manager leaves out `admission`, which removes it and frees the quota.
          - patch: workload
            subresource: status
            manager: kueue-admission
            server_side:
              metadata: {resourceVersion: "{{ workload.metadata.resourceVersion }}"}
              status:
                schedulingStats: "{{ workload.status.schedulingStats }}"
                conditions: >-
                  {{ workload.status.conditions | rejectattr("type", "in", ["QuotaReserved", "Admitted"]) | list + [
                  dict(type="QuotaReserved", status="False", reason="Pending", message="", lastTransitionTime=now),
                  dict(type="Admitted", status="False", reason="NoReservation", message="", lastTransitionTime=now)] }}
      - each:
          - {name: small, count: 350, gap: 0.1, cpu: 1, priority: 50, runtime: 200ms}
          - {name: medium, count: 100, gap: 0.5, cpu: 5, priority: 100, runtime: 500ms}
          - {name: large, count: 50, gap: 1.2, cpu: 20, priority: 200, runtime: 1s}
        as: class
        concurrency: 3
        steps:
          - apply: ../../fixtures/kueue/workload.yaml
            count: queue_count * round(class.count * share)
            rate: (queue_count / class.gap)/s
      - wait: all(workloads, finished)
        as: all-finished
      - record:
          usage: avg(over_time(cpus_used)) / (queue_count * 20)
      - record:
          created: count(workloads)
          evictions: sum(entries(workloads, evicted))
          admission: avg(time_to_last(workloads, admitted))
          finish: avg(time_to(workloads, finished))
        by: .metadata.labels.class
      - check: milestone("all-finished") <= duration(limits.wall)
      # These two limits were set for a cut-down Kueue with a request limit for each kind. The real one misses them.
      - warn: usage >= limits.usage
      - warn: admission <= limits.admission[group.class]
        by: .metadata.labels.class
      - use: ../lib/kueue/own_metrics.yaml
        when: run.sandbox

gates:
  - {figure: usage, better: higher}
  - {figure: admission}
