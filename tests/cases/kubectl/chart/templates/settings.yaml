{{- range $name := list "first" "second" }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ $name }}
  labels:
    app: replaced
    {{- toYaml $.Values.labels | nindent 4 }}
  annotations:
    {{- with $.Values.annotations }}{{ toYaml . | nindent 4 }}{{ end }}
data:
  {{- toYaml $.Values.settings | nindent 2 }}
  alerts.yaml: |
{{ $.Files.Get "files/alerts.yaml" | indent 4 }}
{{- end }}
---
apiVersion: v1
kind: Secret
metadata: {name: ledger}
data:
  rules: {{ .Files.Get "files/alerts.yaml" | b64enc }}
