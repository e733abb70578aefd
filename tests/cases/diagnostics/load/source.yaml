name: n
phases:
  - phase: p
    steps:
      - check: p99(reads.request_seconds) < 1s
      - {load: {list: pods}, count: 5, as: reads}
      - scrape: reads
      - check: p99(reads.requests_seconds) < 1s
      - check: delta(reads.requests_total{status="429"}) == 0
      - check: p99(reads.requests_total) > 0
      - check: delta(reads.request_seconds) > 0
      - record: {reads: 1}
