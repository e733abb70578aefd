apiVersion: v1
kind: List
items: []
---
apiVersion: v1
kind: ConfigMapList
metadata: {resourceVersion: "7"}
items:
- metadata: {name: typed}
---
apiVersion: v1
kind: List
items:
- {apiVersion: v1, kind: Secret, metadata: {name: listed}}
