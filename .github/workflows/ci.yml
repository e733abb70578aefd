name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  test:
    runs-on: ubuntu-24.04
    timeout-minutes: 90
    # Debian, since .ci/test installs chromium with apt, and Ubuntu has it only as a snap.
    container:
      image: rust:1.95-trixie
      # Reaps the processes that the tests orphan on purpose.
      options: --init
    env:
      PERFDSL_CACHE: /tmp/perfdsl-cache
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - uses: actions/cache@v4
        with:
          path: |
            /usr/local/cargo/registry
            /tmp/perfdsl-cache/programs
            /tmp/perfdsl-cache/test-tools
            target
          key: ci-${{ hashFiles('Cargo.lock', 'fixtures/sandbox/*', 'fixtures/addons/*') }}
          restore-keys: ci-
      - uses: actions/setup-go@v6
        with:
          go-version: stable
          cache: false
      # With no environment of its own: .ci/run installs what it lacks.
      - uses: mamba-org/setup-micromamba@v2
        with:
          init-shell: none
      - run: .ci/run

  real-kubelet:
    runs-on: ubuntu-24.04
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - run: rustup toolchain install 1.95 --profile minimal
      - run: docker build --tag perfdsl:test .
      - run: docker build --tag stand-in:test tests/stand_in
      - uses: helm/kind-action@v1
        with:
          cluster_name: kind
      - run: kind load docker-image perfdsl:test stand-in:test
      - run: KUBELET_KUBECONFIG="$HOME/.kube/config" cargo +1.95 test --locked --test suite real_kubelet -- --ignored
