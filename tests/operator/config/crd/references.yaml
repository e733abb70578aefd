# Has kustomize rename the conversion webhook's Service along with the Service itself.
nameReference:
  - kind: Service
    version: v1
    fieldSpecs:
      - {kind: CustomResourceDefinition, path: spec/conversion/webhook/clientConfig/service/name}
