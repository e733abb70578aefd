# nothing is rendered here
{{- if .Values.optional }}
kind: Never
{{- end }}
