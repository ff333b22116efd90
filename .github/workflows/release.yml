# A tag such as v0.3.0 builds and tests the packages on both architectures, and drafts a release.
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
      - uses: mamba-org/setup-micromamba@v3
        with:
          micromamba-version: 2.9.0-0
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
      - uses: actions/upload-artifact@v6
        with:
          name: packages-${{ matrix.runner }}
          path: dist/

  release:
    if: github.ref_type == 'tag'
    needs: packages
    runs-on: ubuntu-24.04
    permissions:
      contents: write
    steps:
      - uses: actions/checkout@v5
      - uses: actions/download-artifact@v7
        with:
          path: dist
          merge-multiple: true
      - name: Draft the release, if the tag is the packages' version
        env:
          GH_TOKEN: ${{ github.token }}
        run: |
          test -e "dist/percepta-${GITHUB_REF_NAME#v}-linux-x86_64.tar.gz"
          gh release create "$GITHUB_REF_NAME" --draft --notes-file CHANGELOG.md dist/*
