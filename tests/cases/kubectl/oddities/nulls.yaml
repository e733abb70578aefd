apiVersion: v1
kind: ConfigMap
metadata:
  name: nulls
  namespace: ""
  labels: {set: here, unset: null}
  annotations: null
  ownerReferences:
data: ~
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: nulls
  annotations: {unset: null}
spec:
  replicas: 0
  selector: {matchLabels: {app: nulls}}
  template:
    metadata: {labels: {app: nulls, unset: null}}
    spec:
      nodeSelector: {unset: null}
      unknown: null
      containers:
        - {name: main, image: main, args: [a, null], resources: {limits: {cpu: null}}}
