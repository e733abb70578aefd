name: T
metrics:
  api: {path: /metrics}
phases:
- phase: only
  steps:
  - scrape: api
  - check: group.verb == "GET"
  - {check: 'delta(api.calls_total) < 1 or group.verbs == "GET"', by: [verb, code]}
  - {check: delta(api.calls_total) < 1, by: .spec.nodeName}
  - {check: count(pods) < 1, by: .spec.nodename}
  - {check: count(pods) < 1, by: []}
  - {check: count(pods) < 1, by: "verb, code"}
  - {check: count(pods) < 1, by: [.metadata.name, name]}
  - {check: max(over_time(count(pods) / count(nodes))) < 1, by: app}
  - {record: {placed: count(pods)}, by: .spec.nodeName}
  - record: {placed: count(pods)}
  - check: placed < 1
