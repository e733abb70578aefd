description: >
  Hold a figure to its limit. The defaults were set on larger machines, so in the sandbox they only warn.
  A limit that the user gives always fails the run.

params:
  field: {type: string}
  figure: {type: float}
  side: {default: under, choices: [under, over]}
  defaults:
    default:
      basic/scaleOut: {total_time_minutes: 2, cpu_util: 0.53, memory_util: 0.65, memory_mb: 260, cpu_cores: 0.5}
      basic/consolidation: {total_time_minutes: 20, memory_mb: 260, cpu_cores: 0.25}
define:
  key: limits_case + "/" + stage
  given: thresholds[key][field] != null
  limit: if(given, thresholds[key][field], default(defaults[key][field], null))
  binding: given or not run.sandbox
  title: key + " " + field

steps:
  - when: limit != null and side == "under"
    steps:
      - {when: binding, check: figure < limit, as: "{{ title }}"}
      - {when: not binding, warn: figure < limit, as: "{{ title }}"}
  - when: limit != null and side == "over"
    steps:
      - {when: binding, check: figure > limit, as: "{{ title }}"}
      - {when: not binding, warn: figure > limit, as: "{{ title }}"}
