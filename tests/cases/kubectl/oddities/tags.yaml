apiVersion: v1
kind: ConfigMap
metadata: !!map {name: tags}
immutable: !!bool "false"
data:
  text: !!str 12
  custom: !vault 12
  bytes: !!binary aGVsbG8=
  date: 2024-01-01
  time: 12:30:45
  equals: =
  escapes: "\e \_ \x41 \u00e9"
  ? explicit
  : key
  8080: port
  absent:
