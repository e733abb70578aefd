description: Changes the load from `before` to `load` replicas, and expects `sizes` to follow.

params:
  before: {type: int}
  load: {type: int, min: 1}
  sizes: {type: list}
require:
  - load != before
define:
  window: if(load > before, up_seconds, down_seconds) * 1s
  pace: period_seconds * 1s

phases:
  - phase: change-{{ change }}-to-{{ load }}
    steps:
      - parallel:
          - use: consume.yaml
          - steps:
              # Usage shows late. Timed from the change of load, that delay alone could pass for a window.
              - wait: if(load > before, asked > before, asked < before)
                as: load-seen
                timeout: reaction

              - when: len(sizes) == 0
                steps:
                  - wait: asked == load
                    timeout: reaction
                  - hold: stay * time_scale
                    while: replicas == before
              - when: window > 0
                hold: window - slack
                while: replicas == before

              - repeat: len(sizes)
                as: step
                steps:
                  - wait: replicas == sizes[step - 1]
                    as: replicas-{{ sizes[step - 1] }}
                    not_before: if(step == 1, 0s, pace - 1s)
                    timeout: if(step == 1, 0s, pace) + slack + reaction
                  - when: step == 1
                    check: elapsed >= window and elapsed <= window + reaction
                    as: follows-in-time

              # The next change is only seen for what it is once every pod reports usage.
              - wait: ready(consumer) and (change == len(expect) or steady)
                as: settled
                timeout: reaction
              - check: replicas == if(len(sizes) == 0, before, last(sizes))
                as: ends-at-size
              - record:
                  final_replicas: replicas
