apiVersion: v1
kind: ConfigMap
metadata:
  name: anchors
  labels: &first {a: first, b: first}
  annotations: &second {b: second, c: second}
data:
  a: before
  <<: [*first, *second]
  c: after
