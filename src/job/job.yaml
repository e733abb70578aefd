# What every Job has in common. `manifests.rs` fills in the rest.
spec:
  template:
    metadata:
      annotations:
        # An autoscaler that moved the pod would end the run.
        cluster-autoscaler.kubernetes.io/safe-to-evict: "false"
        karpenter.sh/do-not-disrupt: "true"
    spec:
      restartPolicy: Never
      enableServiceLinks: false
      # No ids: OpenShift assigns its own and refuses others. Any user may write to an `emptyDir`.
      securityContext:
        runAsNonRoot: true
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: perfdsl
          command: [perfdsl]
          workingDir: /perfdsl
          terminationMessagePolicy: FallbackToLogsOnError
          # No limits: throttling would show in the figures.
          resources:
            requests: {cpu: "1", memory: 256Mi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: work, mountPath: /perfdsl}
            - {name: input, mountPath: /perfdsl/input, readOnly: true}
            - {name: tmp, mountPath: /tmp}
      volumes:
        - {name: input}
        - {name: work, emptyDir: {}}
        - {name: tmp, emptyDir: {}}
