# yaml-language-server: $schema=../../grammar/scenario.schema.json
name: PodDensity
description: Fill every node with bare pods at a steady rate, and time each pod's start.

include: [../lib/placement.yaml, ../lib/workloads/api.yaml]
params:
  pods_per_node: {default: 30, min: 1}
  node_labels: {default: "", help: "Which nodes to count, as a selector; set node_selector to match"}
  usable_nodes: {default: 0, min: 0, help: "How many nodes take the pods; 0 counts them"}
  limit: {default: 5s, type: duration, help: For the p99 from a pod's request to its readiness}
  sandbox_nodes: {default: 20, min: 1}
sandbox: {nodes: "{{ sandbox_nodes }}"}
objects:
  workers:
    kind: Node
    labels: >-
      {{ node_labels }}
      {%- for key, value in node_selector | items %}{{ "," if node_labels or not loop.first }}{{ key }}={{ value }}{% endfor %}

phases:
  - phase: fill
    steps:
      - when: usable_nodes > 0
        record:
          wanted: pods_per_node * usable_nodes
      - when: usable_nodes == 0
        use: ../lib/workloads/usable_nodes.yaml
        with:
          tolerated: >-
            {% for one in tolerations %}{% for effect in ["NoSchedule", "NoExecute"] if one.effect | default("") in ["", effect] %}
            {{ one.key | default("*", true) }}={{ "*" if one.operator | default("") == "Exists" else one.value | default("") }}:{{ effect }}
            {% endfor %}{% endfor %}
      - apply: ../../fixtures/workloads/pod.yaml
        count: wanted
        rate: qps/s
      - wait: count(pods where ready) == wanted
        as: all-ready
        timeout: 10m
      - check: p99(time_to(pods, ready)) < limit
        as: pod-startup
      - use: ../lib/workloads/api_latency.yaml
        with: {resources: pods}
  - phase: empty
    steps:
      - delete: pods
        rate: qps/s
      - wait: none(pods)
        as: all-gone
        timeout: 10m
