resources: [../base]
namePrefix: test-
labels:
  - {pairs: {app: web, version: "1.10"}, includeSelectors: true}
commonAnnotations: {note: "a line that is long enough to be folded when it is written out again, which happens at eighty columns"}
replicas: [{name: web, count: 0}]
images: [{name: web, newTag: "2"}]
