name: Release

on:
  push:
    tags: ["v*"]

permissions:
  contents: read

jobs:
  build:
    strategy:
      matrix:
        include:
          # The oldest runners, since a binary needs at least the glibc that it was built with.
          - {runner: ubuntu-22.04, target: x86_64-unknown-linux-gnu}
          - {runner: ubuntu-22.04-arm, target: aarch64-unknown-linux-gnu}
          - {runner: macos-15-intel, target: x86_64-apple-darwin}
          - {runner: macos-15, target: aarch64-apple-darwin}
    runs-on: ${{ matrix.runner }}
    env:
      TARGET: ${{ matrix.target }}
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - run: rustup toolchain install 1.95 --profile minimal --target "$TARGET"
      - run: cargo +1.95 build --profile dist --locked --target "$TARGET"
      - name: Try it in an empty folder
        run: |
          perfdsl="$PWD/target/$TARGET/dist/perfdsl"
          cd "$(mktemp -d)"
          test "$("$perfdsl" --version)" = "perfdsl ${GITHUB_REF_NAME#v}"
          "$perfdsl" init bench.yaml
          "$perfdsl" validate bench.yaml
      - run: tar -czf "perfdsl-$GITHUB_REF_NAME-$TARGET.tar.gz" LICENSE README.md -C "target/$TARGET/dist" perfdsl
      - uses: actions/upload-artifact@v4
        with:
          name: ${{ matrix.target }}
          path: perfdsl-*.tar.gz
          if-no-files-found: error

  publish:
    needs: build
    runs-on: ubuntu-24.04
    permissions:
      contents: write
    steps:
      - uses: actions/download-artifact@v5
        with:
          merge-multiple: true
      - run: sha256sum perfdsl-*.tar.gz > SHA256SUMS
      - run: gh release create "$GITHUB_REF_NAME" --verify-tag --generate-notes perfdsl-*.tar.gz SHA256SUMS
        env:
          GH_TOKEN: ${{ github.token }}
          GH_REPO: ${{ github.repository }}
