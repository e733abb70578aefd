# The metrics that "What changed" has a plain name for. `known.rs` explains the keys.
# `requests_total` is the audit log's, and `peak_memory_bytes` is a sandbox process's.
topics:
  - name: client throttling
    role: cause
    idle: 0
    advice: Requests waited for the client's own rate limiter. Check its QPS and burst.
    metrics:
      - {metric: rest_client_rate_limiter_duration_seconds, measure: total}

  - name: conflicts
    role: cause
    idle: 0
    advice: Writes were refused with 409. Look for an update from a stale copy, or for two writers of one object.
    metrics:
      - {metric: rest_client_requests_total, where: {code: "409"}}
      - {metric: requests_total, where: {client: .+, code: "409"}}
      - {metric: apiserver_request_total, where: {code: "409"}}

  - name: requests refused with 429
    role: cause
    idle: 0
    advice: The API server turned requests away. Check its priority and fairness settings.
    metrics:
      - {metric: rest_client_requests_total, where: {code: "429"}}
      - {metric: requests_total, where: {client: .+, code: "429"}}
      - {metric: apiserver_request_total, where: {code: "429"}}
      - {metric: apiserver_flowcontrol_rejected_requests_total}

  - name: failed requests
    role: cause
    idle: 0
    advice: Requests were denied, were invalid or got no answer. The controller's log should say which.
    metrics:
      - {metric: rest_client_requests_total, where: {code: &failed "40[013]|422|5..|<error>"}}
      - {metric: requests_total, where: {client: .+, code: *failed}}
      - {metric: apiserver_request_total, where: {code: *failed}}

  - name: write requests
    role: cause
    idle: 3
    advice: The same work took another number of writes. Look for a write that changes nothing.
    metrics:
      - {metric: rest_client_requests_total, where: {method: "POST|PUT|PATCH|DELETE", code: "2.."}}
      - metric: requests_total
        where: {client: .+, verb: "create|update|patch|apply|delete|deletecollection", code: "2.."}
        except: {resource: leases}
      - metric: apiserver_request_total
        where: {verb: "POST|PUT|PATCH|APPLY|DELETE|DELETECOLLECTION", code: "2.."}
        except: {resource: leases}

  - name: read requests
    role: cause
    idle: 3
    advice: The same work took another number of reads. Look for a read that bypasses the cache.
    metrics:
      - {metric: rest_client_requests_total, where: {method: GET, code: "2..|404"}}
      - {metric: requests_total, where: {client: .+, verb: "get|list|watch", code: "2..|404"}, except: {resource: leases}}
      - {metric: apiserver_request_total, where: {verb: "GET|LIST|WATCH", code: "2..|404"}, except: {resource: leases}}

  - name: CPU time
    role: cause
    idle: 0.1
    advice: A CPU profile of both sides shows in which functions.
    metrics: [{metric: process_cpu_seconds_total}]

  - name: priority and fairness wait
    role: cause
    advice: Requests queued in the API server. Check the client's priority level.
    metrics: [{metric: apiserver_flowcontrol_request_wait_duration_seconds, measure: mean}]

  - name: webhook latency
    role: cause
    advice: Each write that a webhook matches waits for it.
    metrics:
      - {metric: apiserver_admission_webhook_admission_duration_seconds, measure: mean}
      - {metric: controller_runtime_webhook_latency_seconds, measure: mean}

  - name: reconcile errors
    role: cause
    idle: 0
    advice: Each error sends its object back to the queue, with a growing delay.
    metrics:
      - {metric: controller_runtime_reconcile_errors_total}
      - {metric: controller_runtime_reconcile_panics_total}

  - name: reconcile time
    metrics:
      - {metric: controller_runtime_reconcile_time_seconds, measure: mean}
      - {metric: workqueue_work_duration_seconds, measure: mean}
    # controller-runtime 0.23 exposes only `rest_client_requests_total` of client-go's metrics. So an
    # ordinary operator's throttling shows only as time in reconciles that nothing else accounts for.
    remainder:
      name: client throttling, or another wait
      advice: >-
        Reconciles took longer, and neither CPU time nor more requests account for it. This process does not
        report its rate limiter, so check its QPS and burst first, and then look for a sleep, a lock or a slow call.
      metric: controller_runtime_reconcile_time_seconds
      unless_measured: client throttling
      needs: CPU time
      own: [CPU time, write requests, read requests, conflicts, failed requests, requests refused with 429]
      anywhere: [API server latency]

  - name: queue wait
    metrics: [{metric: workqueue_queue_duration_seconds, measure: mean}]

  - name: requeues
    idle: 0
    metrics:
      - {metric: workqueue_retries_total}
      - {metric: controller_runtime_reconcile_total, where: {result: "requeue|requeue_after"}}

  - name: reconciles
    idle: 3
    metrics:
      - {metric: controller_runtime_reconcile_total}
      - {metric: workqueue_adds_total}

  - name: API server latency
    metrics:
      - {metric: apiserver_request_duration_seconds, measure: mean, except: {verb: "WATCH|CONNECT"}}

  # The client's clock runs while a request waits for the rate limiter.
  - name: request latency at the client
    metrics: [{metric: rest_client_request_duration_seconds, measure: mean}]

  - name: etcd latency
    metrics:
      - {metric: etcd_request_duration_seconds, measure: mean}
      - {metric: etcd_disk_wal_fsync_duration_seconds, measure: mean}

  - name: memory
    idle: 0
    metrics:
      - {metric: peak_memory_bytes, measure: last}
      - {metric: process_resident_memory_bytes, measure: last}

  - name: memory allocated
    metrics: [{metric: go_memstats_alloc_bytes_total}]

  - name: goroutines
    idle: 0
    metrics: [{metric: go_goroutines, measure: last}]

# These repeat one of the above, or tell of the scrape and not of the work.
ignored:
  - (go|process|promhttp|workqueue|rest_client)_.*
  - apiserver_request_(sli|slo|filter|timestamp_comparison)_.*
  - apiserver_flowcontrol_.*
