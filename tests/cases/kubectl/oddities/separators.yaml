---
---
# only a comment
--- # a comment on the marker
apiVersion: v1
kind: ConfigMap
metadata: {name: after-comment}
data:
  script: |
    ---
    ...
...
---   
null
---
{"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "json-among-yaml"}}
---
﻿apiVersion: v1
kind: ConfigMap
metadata: {name: joined-from-windows}
