apiVersion: apps/v1
kind: Deployment
metadata:
  name: ledger
  creationTimestamp: null
spec:
  replicas: 0
  progressDeadlineSeconds: {{ .Values.limit }}
  selector:
    matchLabels: &labels {{ toJson .Values.labels }}
  template:
    metadata:
      labels: *labels
    spec:
      securityContext:
        {{- toYaml .Values.absent | nindent 8 }}
      securityContext:
        runAsNonRoot: yes
      tolerations:
      containers:
      - name: main
        image: "ledger:{{ .Chart.Version }}"
        args: [
          "--port", "80",
        ]
        env:
        - {name: EMPTY, value: }
        resources:
          limits: {cpu: 0.5, memory: 1e9}
      volumes:
      - name: settings
        configMap: {name: first, defaultMode: 0440}
status: {}
