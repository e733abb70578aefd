greeting: hello
workers: 1
webhook:
  # Without the webhooks, only v1 is served, and cert-manager is not needed.
  enabled: true
  delay: 0s
