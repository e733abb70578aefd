description: >
  Record as `wanted` the pods that fill those `workers` that the scheduler would use, or refuse if it is not clear
  which those are.

params:
  tolerated: {type: string, help: "Each tolerated taint as ` KEY=VALUE:EFFECT `, with `*` for any key or value"}
define:
  open: ready and not .spec.unschedulable
  effects: .spec.taints[*].effect
  untainted: '"NoSchedule" not in effects and "NoExecute" not in effects'
  first_key: .spec.taints[0].key
  first_effect: '":" + .spec.taints[0].effect + " "'
  first_tolerated: >-
    first_effect == ":PreferNoSchedule "
    or " *=*" + first_effect in tolerated
    or " " + first_key + "=*" + first_effect in tolerated
    or " " + first_key + "=" + default(.spec.taints[0].value, "") + first_effect in tolerated
  all_tolerated: '" *=*:NoSchedule " in tolerated and " *=*:NoExecute " in tolerated'
  usable: open and (untainted or all_tolerated or len(effects) == 1 and first_tolerated)
  # An expression cannot go through a list, so of several taints only the first is matched.
  unclear: open and not usable and tolerated != "" and first_tolerated
  all_clear: none(workers where unclear)
  some_usable: count(workers where usable) > 0

steps:
  - use: ../precondition.yaml
    with:
      met: "{{ all_clear }}"
      needs: it is clear which nodes take the pods; some have several taints, so set usable_nodes
  - use: ../precondition.yaml
    with:
      met: "{{ some_usable }}"
      needs: some node is ready, uncordoned and matches node_selector, and has no taint outside tolerations
  - record:
      wanted: pods_per_node * count(workers where usable)
