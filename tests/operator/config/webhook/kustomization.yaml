resources: [webhook.yaml]
