name: Wheels

on:
  push:
    tags: ["v*"]
  workflow_dispatch:

permissions:
  contents: read

env:
  RUST_VERSION: "1.95"

jobs:
  wheel:
    name: ${{ matrix.target }}
    runs-on: ${{ matrix.runner }}
    strategy:
      fail-fast: false
      matrix:
        include:
          # The wheel uses the stable ABI, so the oldest Python stands for all. On macOS that is 3.11,
          # since sentencex has no wheel there for 3.10.
          - { runner: ubuntu-24.04, target: x86_64-unknown-linux-gnu, python: "3.10" }
          - { runner: ubuntu-24.04-arm, target: aarch64-unknown-linux-gnu, python: "3.10" }
          - { runner: macos-15, target: aarch64-apple-darwin, python: "3.11" }
          - { runner: macos-15-intel, target: x86_64-apple-darwin, python: "3.11", compiled: turbohtml }
          - { runner: windows-2025, target: x86_64-pc-windows-msvc, python: "3.10" }
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - uses: actions/setup-python@v6
        with:
          python-version: ${{ matrix.python }}
      - uses: PyO3/maturin-action@v1
        with:
          rust-toolchain: ${{ env.RUST_VERSION }}
          target: ${{ matrix.target }}
          manylinux: "2_28"
          args: --release --locked --out dist
      - name: Check that the wheel is under 10 MB
        shell: bash
        run: test "$(cat dist/*.whl | wc -c)" -lt 10000000
      - name: Install from wheels, and run a tiny model
        shell: bash
        run: |
          python -m pip install --only-binary :all: ${COMPILED:+--no-binary "$COMPILED"} dist/*.whl
          dragoman info
          dragoman chat tests/chat/references/llama.gguf Hello --max-tokens 8
        env:
          COMPILED: ${{ matrix.compiled }}
      - uses: actions/upload-artifact@v4
        with:
          name: ${{ matrix.target }}
          path: dist/*.whl
          if-no-files-found: error

  # Each runner tests the instruction sets that it has.
  kernels:
    name: kernels on ${{ matrix.runner }}
    runs-on: ${{ matrix.runner }}
    strategy:
      fail-fast: false
      matrix:
        runner: [ubuntu-24.04-arm, macos-15, windows-2025]
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - shell: bash
        run: |
          rustup toolchain install "$RUST_VERSION" --profile minimal
          cargo "+$RUST_VERSION" test --locked --release --package dragoman-kernels

  sdist:
    runs-on: ubuntu-24.04
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - uses: PyO3/maturin-action@v1
        with:
          rust-toolchain: ${{ env.RUST_VERSION }}
          command: sdist
          args: --out dist
      - uses: actions/upload-artifact@v4
        with:
          name: sdist
          path: dist/*.tar.gz
          if-no-files-found: error

  release:
    if: github.ref_type == 'tag'
    needs: [wheel, kernels, sdist]
    runs-on: ubuntu-24.04
    permissions:
      contents: write
    env:
      GH_TOKEN: ${{ github.token }}
      GH_REPO: ${{ github.repository }}
      TAG: ${{ github.ref_name }}
    steps:
      - uses: actions/download-artifact@v5
        with:
          path: dist
          merge-multiple: true
      - name: Check that the tag is the package's version
        run: test -f "dist/dragoman-${TAG#v}.tar.gz"
      - name: Attach the files to the release
        run: |
          gh release view "$TAG" || gh release create "$TAG" --verify-tag --generate-notes
          gh release upload "$TAG" dist/* --clobber
