apiVersion: v1
kind: Namespace
metadata: {name: system}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: controller-manager, namespace: system}
spec:
  selector:
    matchLabels: {control-plane: controller-manager}
  template:
    metadata:
      labels: {control-plane: controller-manager}
    spec:
      serviceAccountName: controller-manager
      containers:
        - name: manager
          image: controller:latest
          command: [/manager]
          args:
            - --leader-elect
            - --metrics-bind-address=:8443
            - --health-probe-bind-address=:8081
            - --webhook-bind-address=:9443
            - --webhook-cert-path=/tmp/k8s-webhook-server/serving-certs
            - --greeting-file=/etc/widget/greeting
          ports: [{name: webhook-server, containerPort: 9443}]
          livenessProbe:
            httpGet: {path: /healthz, port: 8081}
          readinessProbe:
            httpGet: {path: /readyz, port: 8081}
          volumeMounts:
            - {name: webhook-certs, mountPath: /tmp/k8s-webhook-server/serving-certs, readOnly: true}
            - {name: settings, mountPath: /etc/widget}
      volumes:
        - {name: webhook-certs, secret: {secretName: webhook-server-cert}}
        - {name: settings, configMap: {name: settings}}
---
apiVersion: v1
kind: Service
metadata: {name: metrics-service, namespace: system}
spec:
  selector: {control-plane: controller-manager}
  ports: [{name: https, port: 8443, targetPort: 8443}]
