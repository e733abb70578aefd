# ConfigMaps go through known states, so that every count is exact and every time has a known order.
name: Figures
params:
  limits: {default: {small: 1h, large: 1ms}}
objects:
  notes: {kind: ConfigMap, labels: class}
define:
  running: .data.state == "running"
  done: .data.state == "done"
  small: notes where .metadata.labels.class == "small"
  large: notes where .metadata.labels.class == "large"
  used: sum(notes, quantity(.data.cpu))
phases:
  - phase: before
    steps:
      - apply: {apiVersion: v1, kind: ConfigMap, metadata: {name: "old-{{ index }}", labels: {class: old}}, data: {state: new}}
        count: 2
      - apply: {apiVersion: v1, kind: ConfigMap, metadata: {name: early, labels: {class: old}}, data: {state: running}}
      - wait: count(notes) == 3
  - phase: work
    steps:
      - apply: {apiVersion: v1, kind: ConfigMap, metadata: {name: "small-{{ index }}", labels: {class: small}}}
        count: 3
      - apply: {apiVersion: v1, kind: ConfigMap, metadata: {name: "large-{{ index }}", labels: {class: large}}}
        count: 2
      - {patch: notes, merge: {data: {state: running, cpu: 100m}}}
      - wait: all(notes, running)
      - {patch: large, merge: {data: {state: evicted, cpu: null}}}
      - wait: none(large where running)
      - hold: 1s
      - {patch: configmap/large-1, merge: {data: {state: running, cpu: "2"}}}
      - {patch: small, merge: {data: {state: done, cpu: null}}}
      - {patch: configmap/old-1, merge: {data: {state: done}}}
      - delete: configmap/small-3
      - delete: configmap/old-2
      - apply: {apiVersion: v1, kind: ConfigMap, metadata: {name: old-2, labels: {class: old}}}
      - record:
          objects: count(notes)
          starts: sum(entries(notes, running))
          timed: count(time_between(notes, running, done))
          run_time: max(time_between(notes, running, done))
          peak: max(over_time(used))
          fewest: min(over_time(count(notes)))
        by: .metadata.labels.class
      - record:
          first: max(time_to(notes, running))
          latest: max(time_to_last(notes, running))
        by: [class]
      - record:
          all_starts: sum(starts)
          large_starts: starts.large
          removed: sum(entries(notes, gone))
          shortest_life: min(time_between(notes, exists, gone))
          longest_life: max(time_between(notes, exists, gone))
          replaced: count(time_between(notes, gone, exists))
          replacement: min(time_between(notes, gone, exists))
          most_used: max(over_time(used))
          now_used: last(over_time(used))
          mean_used: avg(over_time(used))
          share_running: avg(over_time(all(notes, running)))
          never_reported: avg(over_time(sum(notes, quantity(.data.memory))))
      - check: latest >= first and (latest > first + 1s) == (group.class == "large")
        by: [class]
        as: readmitted
      - check: latest <= limits[group.class]
        by: .metadata.labels.class
        as: own-limit
      - check: count(notes where done) > 0
        by: .metadata.labels.class
        as: zero-is-data
      - check: p99(time_between(notes, running, done)) < 1h
        by: .metadata.labels.class
        as: never-done
      - check: count(notes) > 0
        by: .metadata.labels.klass
        as: misspelt
      - check: objects <= duration(limits[group.class]) / 1ns
        by: .metadata.labels.class
        as: no-limit
  - phase: paced
    steps:
      - apply: {apiVersion: v1, kind: ConfigMap, metadata: {name: "paced-{{ index }}", labels: {class: paced}}}
        count: 40
        rate: 10/s
      - wait: count(notes) == 47
      - hold: 1s
      - record:
          rate: avg(throughput(notes, exists))
          sampled: sum(throughput(notes, exists))
          seconds: count(throughput(notes, exists))
          none_went: avg(throughput(notes, gone))
      - record: {objects: count(notes)}
        by: .metadata.labels.class
      - check: max(objects) == last(objects) or group.class == "paced"
        by: .metadata.labels.class
        as: rounds
gates:
  - {figure: latest}
  - {figure: 'objects{class="paced"}', better: higher}
exports:
  - {template: groups.j2, to: groups.txt}
