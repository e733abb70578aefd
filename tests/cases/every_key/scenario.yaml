# Every verb and every kind of map, for the tests that hold the schema to the planner. It is never run.
name: EveryKey
description: d
include: [include.yaml]
params:
  n: {default: 2, type: int, env: EVERY_KEY_N, min: 0, max: 9, choices: [0, 2], help: h, secret: false}
  pause: {default: 1s, type: duration}
  plain: 1
require: [n < 9]
variants: {one: {n: 2}}
matrix: {plain: [1, 2, 4]}
variant_env: {name: EVERY_KEY_VARIANT, prefix: p}
timeout: 1h
sandbox:
  nodes: 1
  api_servers: 2
  ready_delay: 1s
  flags: {etcd: [--a=b], kwok: {a: b}}
  addons: [{name: karpenter, env: {A: b}}]
objects:
  web: {kind: Deployment, name: web, labels: {a: b}, fields: a=b, namespace: x, owned: true}
define: {twice: n * 2}
metrics:
  api: {path: /metrics, when: true, sample: {every: 1s, series: [up]}}
  by_url: {url: "http://127.0.0.1:1"}
  by_pod: {pod: {labels: a=b, namespace: x, port: 1, path: /m, lease: l, https: true, auth: true}}
  by_service: {service: {name: s, port: 1, all: true, token_file: t}}
  etcd: {pprof: {port: 1, path: /p}}
  server: {prometheus: {url: "http://127.0.0.1:1"}, token: "", token_file: t, when: true}
phases:
  - phase: p
    when: true
    steps:
      - apply: {apiVersion: v1, kind: ConfigMap, metadata: {generateName: a}}
        with: {a: b}
        count: 2
        rate: {at: 1/s, burst: 1, poisson: {seed: 1}}
        concurrency: 1
        foreign: false
        template: true
      - {scale: web, to: 1, rate: {from: 0/s, to: 1/s, over: 1s, steps: 2}}
      - {patch: web, merge: {}, rate: 1/s}
      - {patch: web, json: []}
      - {delete: web}
      - {wait: ready(web), as: a, timeout: 1m, for: 1s, not_before: 1s}
      - {hold: 1s, while: true}
      - {scrape: api, since: p}
      - {profile: api, kinds: [cpu], for: 1s}
      - {record: {r: 1}}
      - {check: true, as: c}
      - {warn: true}
      - {exec: [ls], env: {A: b}, timeout: 1s}
      - {http: {path: /}, method: PUT, body: b, content_type: t, status: [200]}
      - load:
          - {list: pods, namespace: x, labels: a=b, fields: a=b, cached: false, limit: 1, pages: first, streaming: false}
          - {get: pod/a, weight: 2, status: 404, as: one, when: true}
          - {watch: pods, watchers: 1}
          - {logs: pod/a, container: c, tail_lines: 1, limit_bytes: 1}
          - {create: {apiVersion: v1, kind: ConfigMap, metadata: {generateName: a}}}
          - {update: {apiVersion: v1, kind: ConfigMap, metadata: {name: a}}, dry_run: true}
          - {patch: pod/a, merge: {}}
          - {delete: configmaps}
          - {http: /}
        count: 1
        as: sent
      - {parallel: [{steps: []}]}
      - {background: []}
      - {whenever: pods, as: it, concurrency: 1, steps: []}
      - {restart: etcd, signal: kill, down_for: 1s, as: back}
      - {search: {from: 1, to: 2, within: 10%}, as: s, save: found, steps: []}
      - {each: [1], concurrency: 1, as: item, until: false, steps: []}
      - {use: fragment.yaml, with: {m: 1}}
  - {repeat: 1, phases: []}
finally: [{http: /, status: 200}]
gates: [{figure: phase time, phase: p, better: lower, max_exponent: 1.5, over: plain, when: true}]
exports:
  - {template: include.yaml, to: out, when: true, per: run, with: {a: b}}
