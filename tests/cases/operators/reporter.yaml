# An install that gives its container values in every way that Kubernetes has.
apiVersion: apps/v1
kind: Deployment
metadata: {name: reporter, namespace: reports}
spec:
  selector: {matchLabels: {app: reporter}}
  template:
    metadata: {labels: {app: reporter}}
    spec:
      initContainers: [{name: migrate, image: none}]
      containers:
        - name: proxy
          image: none
        - name: main
          image: none
          command: [/reporter, serve]
          args:
            - --config=/etc/reporter/config.yaml
            - --place=$(NAMESPACE)/$(UNKNOWN)/$$(NAMESPACE)
            - --listen
            - 0.0.0.0:7000
            - --workers
            - "2"
            - --enable-leader-election
            - --disable-leader-election=true
            - --tracing
            - --database=db.example.com:5432
            - --cache=/tmp/cache
            - --system=/etc/ssl/certs
          envFrom: [{prefix: APP_, configMapRef: {name: variables}}, {secretRef: {name: absent, optional: true}}]
          env:
            - {name: NAMESPACE, valueFrom: {fieldRef: {fieldPath: metadata.namespace}}}
            - {name: LABEL, valueFrom: {fieldRef: {fieldPath: "metadata.labels['app']"}}}
            - {name: LOGIN, valueFrom: {secretKeyRef: {name: login, key: user}}}
            - {name: MEBIBYTES, valueFrom: {resourceFieldRef: {resource: limits.memory, divisor: 1Mi}}}
            - {name: CORES, valueFrom: {resourceFieldRef: {resource: limits.cpu}}}
            - {name: LEVEL, value: info}
            - {name: DERIVED, value: $(LEVEL)-$(APP_MODE)}
            - {name: ADMIN_PORT, value: "7000"}
          ports: [{containerPort: 7000}, {containerPort: 7001}]
          resources: {limits: {cpu: 1500m, memory: 1Gi}}
          volumeMounts:
            - {name: files, mountPath: /etc/reporter/config.yaml, subPath: main.yaml}
            - {name: mixed, mountPath: /mixed/}
            - {name: files, mountPath: /unnamed}
      volumes:
        - {name: files, configMap: {name: files}}
        - name: mixed
          projected:
            sources:
              - configMap: {name: files, items: [{key: server.toml, path: deep/server.toml}]}
              - secret: {name: login}
              - serviceAccountToken: {path: token}
              - downwardAPI: {items: [{path: name, fieldRef: {fieldPath: metadata.name}}]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: reporter, namespace: reports}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: cluster-admin}
subjects: [{kind: ServiceAccount, name: default, namespace: reports}]
---
apiVersion: v1
kind: ConfigMap
metadata: {name: variables, namespace: reports}
data: {MODE: fast}
---
apiVersion: v1
kind: Secret
metadata: {name: login, namespace: reports}
stringData: {password: /tmp/secret, user: ada}
---
apiVersion: v1
kind: ConfigMap
metadata: {name: files, namespace: reports}
data:
  main.yaml: |
    include: /mixed/deep/server.toml
    api: {host: 0.0.0.0, port: 7001}
    database: {port: 5432}
    leaderElection: {enabled: true}
    limits: {qps: 5, burst: 10, old: 1}
    version: "1.10"
  server.toml: |
    [api]
    port = 7001
    name = "reports"
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: other, namespace: reports}
spec:
  selector: {matchLabels: {app: other}}
  template:
    metadata: {labels: {app: other}}
    spec: {containers: [{name: other, image: none}]}
---
apiVersion: v1
kind: Service
metadata: {name: other, namespace: reports}
spec: {selector: {app: other}, ports: [{port: 443}]}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata: {name: other}
webhooks:
  - name: other.example.com
    admissionReviewVersions: [v1]
    sideEffects: None
    clientConfig: {service: {name: other, namespace: reports}}
    rules: [{apiGroups: ["*"], apiVersions: ["*"], resources: ["*"], operations: [CREATE]}]
---
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata: {name: reporter, namespace: reports}
