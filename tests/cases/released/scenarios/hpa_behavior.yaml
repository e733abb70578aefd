# yaml-language-server: $schema=../grammar/scenario.schema.json
name: HpaBehavior
description: Change a workload's CPU usage, and check when and how far its HorizontalPodAutoscaler follows.

include: [lib/hpa/params.yaml]
timeout: 30m
sandbox: {addons: [metrics-server]}

# `loads` are in replicas, and the first is where the case starts.
# For each later load, `expect` lists the sizes that must follow, a period apart. None means that it must stay.
variants:
  ShortDownscaleWindow: {down_window: 1m, loads: [1, 3, 2], expect: [[3], [2]]}
  LongUpscaleWindow: {up_window: 3m, loads: [2, 1, 3], expect: [[1], [3]]}
  ScaleUpDisabled: {disabled: scaleUp, loads: [1, 8], expect: [[]]}
  ScaleDownDisabled: {disabled: scaleDown, loads: [3, 1], expect: [[]]}
  UpByPods: {up_limit: {Pods: 1}, loads: [1, 3], expect: [[2, 3]]}
  DownByPods: {down_limit: {Pods: 1}, loads: [3, 1], expect: [[2, 1]]}
  UpByPercent: {up_limit: {Percent: 50}, loads: [2, 8], expect: [[3, 5]]}
  DownByPercent: {down_limit: {Percent: 25}, loads: [7, 1], expect: [[5, 3]]}
  BothWindows: {up_window: 3m, down_window: 3m, loads: [1, 3, 2], expect: [[3], [2]]}
  WindowAndRate: {up_limit: {Pods: 1}, period: 2m, down_window: 3m, loads: [2, 4, 2], expect: [[3, 4], [2]]}

objects:
  consumer: {kind: StatefulSet, name: consumer}
  hpa: {kind: horizontalpodautoscalers.autoscaling, name: consumer}
define:
  # The HPA rounds up, so half a replica short of `load` leaves the same room for noise on both sides.
  millicores: if(old_formula, load * 110, ceil((load - 0.5) * request * 1000 * target / 100))
  replicas: consumer.spec.replicas
  # What the usage that the HPA last read asks for, before any window or limit.
  asked: ceil(sum(hpa.status.currentMetrics[*].resource.current.averageUtilization) * hpa.status.currentReplicas / target)
  steady: asked == load and hpa.status.currentReplicas == load and replicas == load

phases:
  - use: lib/hpa/start.yaml
    with: {load: "{{ loads[0] }}"}
  - repeat: len(expect)
    as: change
    phases:
      - use: lib/hpa/change.yaml
        with:
          before: "{{ loads[change - 1] }}"
          load: "{{ loads[change] }}"
          sizes: "{{ expect[change - 1] }}"
