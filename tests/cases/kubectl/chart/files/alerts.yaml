groups:
  - name: ledger
    rules:
      - alert: Backlog
        annotations:
          summary: Queue {{ $labels.queue }} holds {{ $value | humanize }} items
          legend: "{{pod}} {% endraw %} {{# a section }}"
