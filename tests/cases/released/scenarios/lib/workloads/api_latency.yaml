description: Saves and checks how long the API server took over the phase's writes to some resources.

params:
  resources: {type: string, help: A regular expression}
define:
  slowest: p99(apiserver.apiserver_request_duration_seconds{verb=~"POST|PUT|PATCH|DELETE", resource=~resources})
steps:
  - when: api_metrics
    steps:
      - scrape: apiserver
      - record:
          api_write_p99: slowest
      - check: slowest < api_limit
        as: api-latency
