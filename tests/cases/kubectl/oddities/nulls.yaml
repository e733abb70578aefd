apiVersion: v1
kind: ConfigMap
metadata:
  name: nulls
  namespace: ""
  labels: {set: here, unset: null}
  annotations: null
  ownerReferences:
data: ~
