resources: [web.yaml]
configMapGenerator:
  - name: web
    literals: [VERBOSE=on, PORT=080, RATIO=1e3, EMPTY=, "LINE=a: b # c"]
secretGenerator:
  - name: web
    literals: [KEY=a value that is long enough for its base64 to be folded over two lines of output]
