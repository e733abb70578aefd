optional: false
labels: {app: ledger, tier: back}
annotations: {}
limit: 10000000
settings:
  country: "NO"
  mode: "0755"
  since: "2024-01-01"
  empty: ""
  greeting: "héllo \U0001F600"
