apiVersion: v1
kind: ConfigMap
metadata: {name: "{{ .Release.Name }}-settings"}
data:
  greeting: {{ required "a greeting is needed" .Values.greeting | quote }}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: "{{ .Release.Name }}"}
spec:
  selector:
    matchLabels: {app: "{{ .Release.Name }}"}
  template:
    metadata:
      labels: {app: "{{ .Release.Name }}"}
    spec:
      serviceAccountName: {{ .Release.Name }}
      containers:
        - name: manager
          image: controller:latest
          command: [/manager]
          args:
            - --leader-elect
            - --metrics-bind-address=:8443
            - --health-probe-bind-address=:8081
            - --webhook-bind-address=:9443
            - --webhook-cert-path=/certs
            - --webhook-delay={{ .Values.webhook.delay }}
            - --workers={{ .Values.workers }}
            - --greeting-file=/etc/widget/greeting
          env:
            - {name: ENABLE_WEBHOOKS, value: "{{ .Values.webhook.enabled }}"}
          ports:
            - {name: webhook, containerPort: 9443}
            - {name: metrics, containerPort: 8443}
            - {name: health, containerPort: 8081}
          readinessProbe:
            httpGet: {path: /readyz, port: health}
          volumeMounts:
            - {name: certs, mountPath: /certs}
            - {name: settings, mountPath: /etc/widget}
      volumes:
        - {name: certs, secret: {secretName: "{{ .Release.Name }}-cert", optional: true}}
        - {name: settings, configMap: {name: "{{ .Release.Name }}-settings"}}
