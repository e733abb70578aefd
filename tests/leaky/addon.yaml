name: leaky
program:
  supply: the binary that `go build` makes of this folder
ports: [http]
args: ["-port={{ ports.http }}"]
ready: http://127.0.0.1:{{ ports.http }}/metrics
endpoint: http://127.0.0.1:{{ ports.http }}
