description: >
  Judges a phase by Kubernetes' objectives for the latency of API calls and of pod start-up. Put it after the phase's
  load, as `use: slo/kubernetes`.

params:
  api_calls: {default: true, help: Judge the API server's latency}
  since: {default: "", help: The phase from whose start API calls count; by default this one}
  resource_limit: {default: 1s, type: duration, help: For calls on one object}
  list_limit: {default: 30s, type: duration, help: For calls on a namespace or the cluster}
  limits: {default: {}, help: 'Limits for some calls, as in {"LIST pods": 5s, "PATCH pods/status": 2s}'}
  exempt: {default: "", help: "A regular expression for the resources that are not judged, such as custom ones"}
  histogram: {default: apiserver_request_sli_duration_seconds, help: "It has `slo` for `sli` in Kubernetes 1.23 to 1.25"}
  pod_startup: {default: true, help: Judge the pods that appeared in this phase}
  namespace: {default: "", help: "Of those pods: by default the run's, or * for all"}
  labels: {default: "", help: A selector for those pods}
  startup_limit: {default: 5s, type: duration}
metrics:
  slo_apiserver: {path: /metrics}
objects:
  slo_pods: {kind: pods, namespace: "{{ namespace or run.namespace }}", labels: "{{ labels }}"}
define:
  # Calls such as /healthz have no resource, and an empty pattern would exempt them.
  exempted: if(exempt == "", "-", exempt)
  calls: >-
    slo_apiserver[histogram]{verb!="WATCH", subresource!~"log|exec|portforward|attach|proxy", resource!~exempted}
  call: group.verb + " " + group.resource + if(group.subresource == "", "", "/" + group.subresource)
  usual_limit: if(group.scope == "resource", resource_limit, list_limit)
  streamed_lists: slo_apiserver.apiserver_watch_list_duration_seconds{resource!~exempted}

  # A pod that ends quickly may never be seen running.
  running: .status.phase in ["Running", "Succeeded"]
  is_stateless: >-
    len(.spec.volumes[*].name) == len(.spec.volumes[*].emptyDir) + len(.spec.volumes[*].configMap.defaultMode)
    + len(.spec.volumes[*].secret.defaultMode) + len(.spec.volumes[*].downwardAPI.defaultMode)
    + len(.spec.volumes[*].projected.defaultMode)
  stateless: slo_pods where is_stateless
  startup: time_between(stateless, exists, running)
  stateful_startup: time_between(slo_pods where not is_stateless, exists, running)
  # The objective takes the nearest rank, where `p99` would interpolate between two.
  started: default(count(startup), 1)
  last_rank: if(started > 1, started - 1, 1)

steps:
  - when: pod_startup
    steps:
      - record:
          slo_startup_pods: count(startup)
          slo_startup_p50: quantile(startup, (ceil(0.5 * started) - 1) / last_rank)
          slo_startup_p90: quantile(startup, (ceil(0.9 * started) - 1) / last_rank)
          slo_startup_p99: quantile(startup, (ceil(0.99 * started) - 1) / last_rank)
          slo_to_schedule_p99: p99(time_between(stateless, exists, scheduled))
          slo_schedule_to_run_p99: p99(time_between(stateless, scheduled, running))
      - check: slo_startup_p99 <= startup_limit
        as: pod-startup
      - warn: p99(stateful_startup) <= startup_limit
        as: stateful-pod-startup
        when: default(count(stateful_startup), 0) > 0
  - when: api_calls
    steps:
      - {scrape: slo_apiserver, when: since == ""}
      - {scrape: slo_apiserver, since: "{{ since }}", when: since != ""}
      - record:
          slo_api_count: count(calls)
          slo_api_p50: p50(calls)
          slo_api_p90: p90(calls)
          slo_api_p99: p99(calls)
        by: [resource, subresource, verb, scope]
      - check: p99(calls) <= default(duration(limits[call]), usual_limit)
        by: [resource, subresource, verb, scope]
        as: api-call-latency
      - check: p99(streamed_lists) <= default(duration(limits["WATCHLIST " + group.resource]), usual_limit)
        by: [resource, scope]
        as: streamed-list-latency
        when: default(count(streamed_lists), 0) > 0
