apiVersion: v1
kind: Service
metadata: {name: webhook-service, namespace: system}
spec:
  selector: {control-plane: controller-manager}
  ports: [{port: 443, targetPort: 9443}]
---
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingWebhookConfiguration
metadata:
  name: mutating-webhook-configuration
  annotations: {cert-manager.io/inject-ca-from: widget-system/widget-serving-cert}
webhooks:
  - name: mwidget.demo.example.com
    admissionReviewVersions: [v1]
    sideEffects: None
    failurePolicy: Fail
    clientConfig:
      service: {name: webhook-service, namespace: system, path: /mutate-demo-example-com-v1-widget}
    rules:
      - {apiGroups: [demo.example.com], apiVersions: [v1], resources: [widgets], operations: [CREATE, UPDATE]}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata:
  name: validating-webhook-configuration
  annotations: {cert-manager.io/inject-ca-from: widget-system/widget-serving-cert}
webhooks:
  - name: vwidget.demo.example.com
    admissionReviewVersions: [v1]
    sideEffects: None
    failurePolicy: Fail
    clientConfig:
      service: {name: webhook-service, namespace: system, path: /validate-demo-example-com-v1-widget}
    rules:
      - {apiGroups: [demo.example.com], apiVersions: [v1], resources: [widgets], operations: [CREATE, UPDATE]}
