resources: [manager.yaml]
configMapGenerator:
  - {name: settings, namespace: system, literals: [greeting=hello]}
