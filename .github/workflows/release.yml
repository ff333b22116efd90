# A tag such as v0.2.0 builds and tests the packages on both architectures, and drafts a release.
name: Release

on:
  push:
    tags: ["v*"]
  workflow_dispatch:

permissions:
  contents: read

jobs:
  packages:
    strategy:
      fail-fast: false
      matrix:
        runner: [ubuntu-24.04, ubuntu-24.04-arm]
    runs-on: ${{ matrix.runner }}
    timeout-minutes: 120
    steps:
      - uses: actions/checkout@v5
      - uses: mamba-org/setup-micromamba@v2
      - run: make dist
      - name: Test the packages on a bare Debian
        run: |
          sudo apt-get update
          sudo apt-get install -y debian-archive-keyring
          sudo env "PATH=$PATH" make test-dist
      - name: Build the container's image
        run: |
          docker build -t percepta .
          docker run --rm percepta --help
      - uses: actions/upload-artifact@v4
        with:
          name: packages-${{ matrix.runner }}
          path: dist/
      - name: Keep the sources of the libraries, which the LGPL asks us to offer
        if: runner.arch == 'X64'
        run: tar -cf library-sources.tar -C build/dist downloads
      - uses: actions/upload-artifact@v4
        if: runner.arch == 'X64'
        with:
          name: library-sources
          path: library-sources.tar

  release:
    if: github.ref_type == 'tag'
    needs: packages
    runs-on: ubuntu-24.04
    permissions:
      contents: write
    steps:
      - uses: actions/checkout@v5
      - uses: actions/download-artifact@v5
        with:
          path: dist
          merge-multiple: true
      - name: Draft the release, if the tag is the packages' version
        env:
          GH_TOKEN: ${{ github.token }}
        run: |
          test -e "dist/percepta-${GITHUB_REF_NAME#v}-linux-x86_64.tar.gz"
          gh release create "$GITHUB_REF_NAME" --draft --notes-file CHANGELOG.md dist/*
