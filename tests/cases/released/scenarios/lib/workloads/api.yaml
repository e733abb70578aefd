description: The pace of a workload, and the API server whose latency it reads.

params:
  qps: {default: 20, type: float, min: 0.01, help: Requests a second}
  api_metrics: {default: true, help: "Read the API server's /metrics, which takes a right of its own"}
  api_limit: {default: 1s, type: duration, help: For the p99 of the API server's writes}
metrics:
  apiserver: {path: /metrics, when: api_metrics}
