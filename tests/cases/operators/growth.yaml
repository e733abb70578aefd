name: Widgets
description: Has each Widget reconciled once more, and counts the objects that those reconciles read.
params: {count: 1, fault: none, metrics: ""}
matrix: {count: [5, 10, 20, 40]}
gates: [{figure: reads, max_exponent: 1.5}]
objects: {made: {kind: Widget}}
metrics:
  widgets:
    url: "{{ metrics }}"
    sample:
      every: 100ms
      series: [workqueue_depth, controller_runtime_active_workers, controller_runtime_reconcile_total]
phases:
  - phase: create
    steps:
      - apply: {apiVersion: demo.example.com/v1, kind: Widget, metadata: {name: "w-{{ index }}"}, spec: {replicas: 0}}
        count: count
      - wait: count(made where ready) == count
      - wait: last(widgets.workqueue_depth) == 0 and last(widgets.controller_runtime_active_workers) == 0
  - phase: touch
    steps:
      - patch: made
        merge: {metadata: {annotations: {demo.example.com/fault: "{{ fault }}"}}}
      - wait: delta(widgets.controller_runtime_reconcile_total) >= count
      - scrape: widgets
      - record: {reads: delta(widgets.widget_objects_read_total)}
