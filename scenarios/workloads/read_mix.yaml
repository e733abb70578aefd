# yaml-language-server: $schema=../../grammar/scenario.schema.json
name: ReadMix
description: Send a weighted mix of lists and gets to the API server, beside standing watchers, and judge each kind of request.

params:
  amount: {default: 1000, min: 1, help: ConfigMaps to read}
  size: {default: 1024, min: 0, max: 1000000, help: Bytes of data in each}
  qps: {default: 50, type: float, min: 0.01, help: Requests a second}
  length: {default: 1m, type: duration}
  weights:
    default: {cached_list: 10, consistent_list: 1, paged_list: 1, streaming_list: 0, cached_get: 10, get: 10, patch: 2}
    help: Each request's share of the mix. A streaming list needs the WatchList feature
  page: {default: 500, min: 1, help: Objects in a page}
  watchers: {default: 10, min: 0, help: Of all the ConfigMaps}
  encoding: {default: json, choices: [json, protobuf]}
  connections: {default: 10, min: 1}
  tolerate: {default: 0%, help: "The share of requests that may fail, such as by being throttled"}
  limit: {default: 1s, type: duration, help: For the p99 of a get or a patch}
  list_limit: {default: 30s, type: duration, help: For the p99 of a list}
objects:
  maps: {kind: ConfigMap, labels: "read-mix={{ run.id }}"}

phases:
  - phase: fill
    steps:
      - apply:
          apiVersion: v1
          kind: ConfigMap
          metadata: {name: "read-{{ run.id }}-{{ index }}", labels: {read-mix: "{{ run.id }}"}}
          data: {payload: "{{ random_text(size) }}"}
        count: amount
  - phase: read
    steps:
      - load:
          - {list: maps, cached: true, weight: weights.cached_list, as: cached_list}
          - {list: maps, weight: weights.consistent_list, as: consistent_list}
          - {list: maps, limit: page, weight: weights.paged_list, as: paged_list}
          - {list: maps, streaming: true, weight: weights.streaming_list, as: streaming_list}
          - {get: "configmap/read-{{ run.id }}-{{ random(1, amount) }}", cached: true, weight: weights.cached_get, as: cached_get}
          - {get: "configmap/read-{{ run.id }}-{{ random(1, amount) }}", weight: weights.get, as: get}
          - patch: configmap/read-{{ run.id }}-{{ random(1, amount) }}
            merge: {data: {turn: "turn {{ index }}"}}
            weight: weights.patch
            as: patch
          - {watch: maps, watchers: watchers, as: watch}
        rate: qps/s
        for: length
        encoding: encoding
        connections: connections
        tolerate: tolerate
        as: reads
      - record:
          latency_p50: p50(reads.request_seconds{verb!="watch"})
          latency_p99: p99(reads.request_seconds{verb!="watch"})
        by: [request]
      - check: p99(reads.request_seconds{verb!="watch"}) < if(group.verb == "list", list_limit, limit)
        by: [verb, request]
        as: request-latency
      - when: watchers > 0 and weights.patch > 0
        record:
          watch_delay_p99: p99(reads.watch_delay_seconds)

gates:
  - {figure: latency_p50}
  - {figure: latency_p99}
