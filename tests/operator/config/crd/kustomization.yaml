resources: [widgets.yaml]
configurations: [references.yaml]
