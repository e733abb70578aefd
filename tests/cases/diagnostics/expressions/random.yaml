name: Random
phases:
  - phase: draw
    steps:
      - apply: "{{ choice(['a.yaml', 'b.yaml']) }}"
      - hold: random(5s, 1s)
      - hold: random(1, 5s)
      - hold: choice([])
      - record: {flag: 'random(true, false)'}
      - apply: {apiVersion: v1, kind: ConfigMap, metadata: {name: "a-{{ random(1) }}"}}
      - record: {text: 'random_text(5Mi)'}
