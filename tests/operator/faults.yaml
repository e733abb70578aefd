name: Faults
description: Creates Widgets for the operator of this folder, which may have a fault planted in it.

params:
  fault: {default: none, help: "none, throttled, needless-write, hot-function, conflict-loop or quadratic"}
  count: {default: 50, min: 1, help: How many Widgets to create}
  profiled: {default: false, help: Take a CPU profile of the operator}
sandbox:
  nodes: 0
  addons:
    - name: addon.yaml
      env: {WIDGET_FAULT: "{{ fault }}"}
      leave_out: [MutatingWebhookConfiguration, ValidatingWebhookConfiguration]
objects:
  made: {kind: Widget}
metrics:
  widgets: {}

phases:
  - phase: create
    steps:
      - {profile: widgets, kinds: [cpu], for: 3s, when: profiled}
      - apply: {apiVersion: demo.example.com/v1, kind: Widget, metadata: {name: "w-{{ index }}"}, spec: {replicas: 1}}
        count: count
      - wait: count(made where ready) == count
        as: all-ready
        timeout: 5m
      - scrape: widgets
