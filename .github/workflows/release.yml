name: Release
on:
  push:
    tags: ["v*"]
permissions:
  contents: read

jobs:
  component:
    name: Check that the source builds the committed component
    runs-on: ubuntu-24.04
    steps:
      - uses: actions/checkout@v4
      - uses: mamba-org/setup-micromamba@v2
      - run: rustup default 1.95.0
      - run: cargo xtask component --check

  binary:
    strategy:
      matrix:
        # A binary needs the C library that it was built with or a later one, so the oldest Linux runners build them.
        runner: [ubuntu-22.04, ubuntu-22.04-arm, macos-15, macos-15-intel]
    runs-on: ${{ matrix.runner }}
    steps:
      - uses: actions/checkout@v4
      - run: rustup default 1.95.0
      - run: cargo build --locked --release --package celln-authz-cli
      - name: Try the binary
        run: |
          target/release/celln-authz conformance
          target/release/celln-authz demo
      - run: tar -czf "celln-authz-$RUNNER_OS-$RUNNER_ARCH.tar.gz" LICENSE -C target/release celln-authz
      - uses: actions/upload-artifact@v4
        with:
          name: ${{ matrix.runner }}
          path: celln-authz-*.tar.gz

  publish:
    needs: [component, binary]
    runs-on: ubuntu-24.04
    permissions:
      contents: write
    steps:
      - uses: actions/checkout@v4
      - uses: actions/download-artifact@v4
        with:
          path: release
          merge-multiple: true
      - name: Add the component and the checksums
        working-directory: release
        run: |
          cp ../host/library/component.wasm celln-authz.wasm
          sha256sum celln-authz* >SHA256SUMS
      - run: gh release create "$GITHUB_REF_NAME" release/* --verify-tag --notes "CHANGELOG.md lists the changes and the upgrade steps."
        env:
          GH_TOKEN: ${{ github.token }}
