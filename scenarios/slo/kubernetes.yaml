# yaml-language-server: $schema=../../grammar/scenario.schema.json
name: KubernetesSLOs
description: Load a cluster in proportion to its nodes, and judge the official objectives for API calls and pod start-up.

include: [../lib/placement.yaml]
params:
  pods_per_node: {default: 30, min: 1}
  pods_a_second: {default: 10, type: float, min: 0.01, help: "The pace at which that load is made, changed and removed"}
  latency_pods: {default: 0, min: 0, help: "How many pods are timed; 0 is 10 a node, up to 500"}
  latency_pods_a_second: {default: 5, type: float, min: 0.01}
  usable_nodes: {default: 0, min: 0, help: "How many nodes take the pods; 0 counts them"}
  resource_limit: {default: 1s, type: duration, help: For calls on one object}
  list_limit: {default: 30s, type: duration, help: For calls on a namespace or the cluster}
  limits: {default: {}, help: 'Limits for some calls, as in {"LIST pods": "5s"}'}
  exempt: {default: "", help: "A regular expression for the resources that are not judged, such as custom ones"}
  startup_limit: {default: 5s, type: duration}
  sandbox_nodes: {default: 10, min: 1}
timeout: 24h
sandbox: {nodes: "{{ sandbox_nodes }}"}
objects:
  workers:
    kind: Node
    labels: '{% for key, value in node_selector | items %}{{ "," if not loop.first }}{{ key }}={{ value }}{% endfor %}'
  bulk: {kind: Deployment, labels: load=bulk}
  timed: {kind: Deployment, labels: load=latency}
  services: {kind: Service, labels: load=bulk}
  settings: {kind: ConfigMap, labels: load=bulk}
  secrets: {kind: Secret, labels: load=bulk}
define:
  # A quarter of the pods each in Deployments of 250 and of 30, and the rest in those of 5.
  big: floor(wanted / 4 / 250)
  medium: floor(wanted / 4 / 30)
  small: ceil((wanted - 250 * big - 30 * medium) / 5)
  deployments: if(replicas == 250, big, if(replicas == 30, medium, small))
  of_this_size: bulk where .spec.replicas == replicas
  per_second: pods_a_second / replicas
  timed_total: if(latency_pods > 0, latency_pods, min(500, 10 * wanted / pods_per_node))

phases:
  - phase: create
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
      - each: [250, 30, 5]
        as: replicas
        steps:
          - apply: ../../fixtures/slo/service.yaml
            with: {name: "size-{{ replicas }}-{{ index }}"}
            count: deployments
            # Each is four requests.
            rate: 4 * per_second/s
          - wait: none(of_this_size where not ready)
            timeout: 1h
      - wait: ready(bulk)
        as: loaded
  - phase: pod-startup
    steps:
      - apply: ../../fixtures/slo/latency.yaml
        count: timed_total
        rate: latency_pods_a_second/s
      - wait: ready(timed)
        timeout: 15m
      - use: slo/kubernetes
        with: {api_calls: false, labels: load=latency, startup_limit: "{{ startup_limit }}"}
      - delete: timed
        rate: latency_pods_a_second/s
      - wait: none(pods where .metadata.labels.load == "latency")
        timeout: 15m
  - phase: update
    steps:
      - each: [250, 30, 5]
        as: replicas
        steps:
          # A rollout deletes a pod for each that it makes.
          - patch: of_this_size
            merge: {spec: {template: {metadata: {annotations: {updated: "yes"}}}}}
            rate: per_second / 2/s
            when: deployments > 0
          - wait: ready(bulk)
            timeout: 1h
  - phase: delete
    steps:
      - each: [250, 30, 5]
        as: replicas
        steps:
          - {delete: of_this_size, rate: per_second/s, when: deployments > 0}
      - wait: none(pods where .metadata.labels.load == "bulk")
        timeout: 1h
      - {delete: services, rate: pods_a_second/s}
      - {delete: settings, rate: pods_a_second/s}
      - {delete: secrets, rate: pods_a_second/s}
  - phase: api-calls
    steps:
      - use: slo/kubernetes
        with:
          pod_startup: false
          since: create
          resource_limit: "{{ resource_limit }}"
          list_limit: "{{ list_limit }}"
          limits: "{{ limits }}"
          exempt: "{{ exempt }}"

gates:
  - {figure: slo_startup_p99}
