# Runs the tests on Linux, and the device for llama.cpp on the systems that it is cross-built for.
name: Test

on:
  push:
    branches: [main]
  pull_request:
  workflow_dispatch:

permissions:
  contents: read

jobs:
  linux:
    runs-on: ubuntu-24.04
    container: debian:12
    timeout-minutes: 60
    steps:
      - run: apt-get update && apt-get install -y git make
      - uses: actions/checkout@v5
      - run: git config --global --add safe.directory "$PWD" && make test

  devices:
    runs-on: ubuntu-24.04
    timeout-minutes: 90
    steps:
      - uses: actions/checkout@v5
      - uses: mamba-org/setup-micromamba@v3
        with:
          micromamba-version: 2.9.0-0
      - run: make dist-devices
      - name: Fetch llama.cpp's source, which llama-cpp-python's source package holds
        run: >-
          micromamba run --prefix build/dist/tools pip download --no-deps --no-binary :all:
          --no-build-isolation -d dist llama-cpp-python==0.3.38
      - uses: actions/upload-artifact@v6
        with:
          name: devices
          path: dist/

  device-tests:
    needs: devices
    strategy:
      fail-fast: false
      matrix:
        include:
          - { runner: windows-2025, system: windows-x86_64 }
          - { runner: ubuntu-24.04-arm, system: linux-aarch64 }
          - { runner: macos-15, system: macos-arm64 }
    runs-on: ${{ matrix.runner }}
    timeout-minutes: 60
    defaults:
      run:
        shell: bash
    env:
      FOLDER: build/bench/${{ matrix.system }}
    steps:
      - uses: actions/checkout@v5
      - uses: actions/setup-python@v6
        with:
          python-version: "3.12"
      - uses: actions/download-artifact@v7
        with:
          name: devices
          path: dist
      - name: Build llama.cpp with this system's own compiler
        run: |
          mkdir -p build/llama
          tar -C build/llama --strip-components=3 -xf dist/llama_cpp_python-0.3.38.tar.gz \
            llama_cpp_python-0.3.38/vendor/llama.cpp
          cmake -S tests/llama -B "$FOLDER" -DLLAMA_SOURCE:PATH=build/llama -DCMAKE_BUILD_TYPE=Release
          cmake --build "$FOLDER" --config Release --parallel 4
      - run: pip install --constraint tools/constraints.txt gguf numpy pillow pytest
      - run: python -m pytest --noconftest tests/llama
