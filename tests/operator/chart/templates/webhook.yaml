{{- if .Values.webhook.enabled }}
apiVersion: v1
kind: Service
metadata: {name: "{{ .Release.Name }}-webhook"}
spec:
  selector: {app: "{{ .Release.Name }}"}
  ports: [{port: 443, targetPort: webhook}]
---
apiVersion: cert-manager.io/v1
kind: Issuer
metadata: {name: "{{ .Release.Name }}"}
spec: {selfSigned: {}}
---
apiVersion: cert-manager.io/v1
kind: Certificate
metadata: {name: "{{ .Release.Name }}"}
spec:
  dnsNames: ["{{ .Release.Name }}-webhook.{{ .Release.Namespace }}.svc"]
  issuerRef: {kind: Issuer, name: "{{ .Release.Name }}"}
  secretName: {{ .Release.Name }}-cert
{{- range $verb, $kind := dict "mutate" "Mutating" "validate" "Validating" }}
---
apiVersion: admissionregistration.k8s.io/v1
kind: {{ $kind }}WebhookConfiguration
metadata:
  name: {{ $.Release.Name }}
  annotations:
    cert-manager.io/inject-ca-from: {{ $.Release.Namespace }}/{{ $.Release.Name }}
webhooks:
  - name: {{ substr 0 1 $verb }}widget.demo.example.com
    admissionReviewVersions: [v1]
    sideEffects: None
    clientConfig:
      service:
        name: {{ $.Release.Name }}-webhook
        namespace: {{ $.Release.Namespace }}
        path: /{{ $verb }}-demo-example-com-v1-widget
    rules:
      - {apiGroups: [demo.example.com], apiVersions: [v1], resources: [widgets], operations: [CREATE, UPDATE]}
{{- end }}
{{- end }}
