# yaml-language-server: $schema=../grammar/scenario.schema.json
name: Quickstart
description: Roll out a Deployment, scale it up, and time its pods.

params:
  replicas: {default: 20, min: 3}
objects:
  web: {kind: Deployment, name: web}

phases:
  - phase: deploy
    steps:
      - apply: ../fixtures/deployment.yaml
        with: {name: web, replicas: 2}
      - wait: ready(web)
        as: rolled-out
  - phase: scale-up
    steps:
      - scale: web
        to: replicas
      - wait: count(pods where ready) >= replicas
        as: all-ready
        timeout: 2m
      - check: p99(time_to(pods, ready)) < 10s
