name: n
objects: {mine: {kind: Pod, owned: true}}
phases:
  - phase: p
    steps:
      - count: 1
        load:
          - {lst: pods}
          - {put: a.yaml}
          - {weight: 2}
          - {list: pods, cached: true, limit: 5}
          - {list: pods where ready}
          - {list: mine}
          - {list: pods, labels: "a in b"}
          - {get: settings}
          - {get: pod/a, limit: 5}
          - {patch: pod/a}
          - {update: {apiVersion: v1, kind: Pod, metadata: {generateName: a}}}
          - {create: [{apiVersion: v1, kind: Pod, metadata: {name: a}}, {apiVersion: v1, kind: Pod, metadata: {name: b}}]}
          - {http: {pod: {labels: a=b, port: 80, auth: true}}}
          - {list: pods, weight: -1}
