name: Restart
metrics:
  app: {pod: {labels: app=web, port: 8080}}
  page: {url: "http://127.0.0.1:8080/metrics"}
phases:
  - phase: restart
    steps:
      - restart: nothing
      - restart: page
      - {restart: app, down_for: 5s}
      - {restart: scheduler, signal: hup}
      - {restart: etcd, down_for: 2m}
      - wait: peak_memory(app) > 1Gi
