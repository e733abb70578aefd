apiVersion: demo.example.com/v1
kind: Widget
metadata:
  name: widget-sample
  labels: {app.kubernetes.io/name: widget}
spec:
  replicas: 2
