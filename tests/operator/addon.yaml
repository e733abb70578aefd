name: widgets
program:
  supply: the binary that `go build ./cmd` makes in this folder
manifests: config/default
profiling:
  args: ["--pprof-bind-address=:8082"]
