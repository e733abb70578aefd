# yaml-language-server: $schema=../../grammar/scenario.schema.json
name: Admission
description: Send creates that a webhook allows and creates that it denies, and measure what the webhook adds to each.

params:
  allowed: {default: {}, help: An object that the webhook admits. The default is a plain pod}
  denied: {default: {}, help: "An object that it must deny, if any"}
  denial_status: {default: [400, 403, 422], help: The statuses that count as a denial}
  webhook: {default: "", help: "A regular expression for the webhook's name. If it is set, that webhook must be called"}
  image: {default: "registry.k8s.io/pause:3.10", help: Of the default pod}
  qps: {default: 20, type: float, min: 0.01, help: Creates a second}
  length: {default: 30s, type: duration, help: Of each phase}
  dry_run: {default: true, help: "Leaves storage and controllers out of the figures, and stores nothing"}
  limit: {default: 1s, type: duration, help: "For the p99 of a create, as its client sees it"}
  api_metrics: {default: true, help: "Read the API server's /metrics, which takes a right of its own"}
require: [api_metrics or webhook == ""]
metrics:
  apiserver: {path: /metrics, when: api_metrics}
define:
  webhooks: if(webhook == "", ".+", webhook)
  webhook_seconds: apiserver.apiserver_admission_webhook_admission_duration_seconds{name=~webhooks, operation="CREATE"}
  calls: default(count(webhook_seconds), 0)

phases:
  # Webhooks seldom match a Lease, and the API server does little else for one.
  - phase: baseline
    steps:
      - load:
          create: {apiVersion: coordination.k8s.io/v1, kind: Lease, metadata: {generateName: baseline-}}
          dry_run: dry_run
        rate: qps/s
        for: length
        as: plain
      - record:
          baseline_p50: p50(plain.request_seconds)
  - phase: allow
    steps:
      - load:
          create: ../../fixtures/workloads/sample.yaml
          with: {sample: "{{ allowed }}"}
          dry_run: dry_run
        rate: qps/s
        for: length
        as: admitted
      - record:
          allowed_p50: p50(admitted.request_seconds)
          allowed_p99: p99(admitted.request_seconds)
          above_baseline_p50: p50(admitted.request_seconds) - baseline_p50
      - check: allowed_p99 < limit
        as: create-latency
      - when: api_metrics
        steps:
          - scrape: apiserver
          - when: webhook != ""
            check: calls >= delta(admitted.requests_total)
            as: the-webhook-saw-every-create
          - when: webhook == ""
            warn: calls > 0
            as: some-webhook-was-called
          - when: calls > 0
            record:
              webhook_avg: avg(webhook_seconds)
            by: [name]
  - phase: deny
    when: len(denied) > 0
    steps:
      - load:
          create: ../../fixtures/workloads/sample.yaml
          with: {sample: "{{ denied }}"}
          dry_run: dry_run
        status: "{{ denial_status }}"
        rate: qps/s
        for: length
        as: refused
      - record:
          denied_p50: p50(refused.request_seconds)
          denied_p99: p99(refused.request_seconds)
      - check: denied_p99 < limit
        as: denial-latency
      # A missing right or an invalid object gives the same statuses as a denial.
      - when: api_metrics
        steps:
          - scrape: apiserver
          - check: >-
              count(apiserver.apiserver_admission_webhook_admission_duration_seconds{name=~webhooks, operation="CREATE", rejected="true"})
              >= delta(refused.requests_total)
            as: a-webhook-denied-every-one

gates:
  - {figure: allowed_p50}
  - {figure: allowed_p99}
