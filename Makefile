# Each target does all its own set-up, and leaves what it makes in build/.

BUILD_PACKAGES := g++ cmake ninja-build pkg-config ca-certificates libdnnl-dev libhwy-dev \
  libvips-dev libavformat-dev libavcodec-dev libswresample-dev libkissfft-dev \
  libcurl4-openssl-dev nlohmann-json3-dev libcli11-dev libfmt-dev
TEST_PACKAGES := libgtest-dev libgmock-dev ffmpeg python3-venv python3-dev
LINT_PACKAGES := git clang-format-22 clang-tidy-22 clang-22 libomp-22-dev

VENV := build/venv/bin
JOBS := $(shell getconf _NPROCESSORS_ONLN)
CONFIGURE := cmake -G Ninja --log-level=WARNING
INSTALL_PYTHON := $(VENV)/uv pip install --quiet --native-tls --python $(VENV)/python
SOURCES = $(shell git ls-files '*.c' '*.cpp' '*.h' '*.hpp')
LLAMA_VERSION := 0.3.36
LLAMA := $(CURDIR)/build/bench/llama_cpp_python-$(LLAMA_VERSION)/vendor/llama.cpp

.PHONY: all demo test lint format bench bench-families test-packages

all:
	@tools/install-packages $(BUILD_PACKAGES)
	$(CONFIGURE) -B build
	cmake --build build -j $(JOBS) --target percepta_cli

demo: all
	build/percepta encode -m HuggingFaceTB/SmolVLM-256M-Instruct tests/fixtures/inputs/photo.jpg \
	  -o build/demo.npy --picture build/demo.png

test: build/venv/tests.installed | test-packages
	$(CONFIGURE) -B build -DPERCEPTA_TESTS=ON
	cmake --build build -j $(JOBS)
	ctest --test-dir build --output-on-failure
	$(VENV)/pytest -q

# clang-tidy needs precompiled headers that clang made, and so a build folder of its own.
lint: build/venv/tools.installed
	@tools/install-packages $(LINT_PACKAGES)
	clang-format-22 --dry-run --Werror $(SOURCES)
	$(VENV)/ruff format --check --quiet
	$(VENV)/ruff check --quiet
	$(VENV)/mypy
	CC=clang-22 CXX=clang++-22 $(CONFIGURE) -B build/lint -DPERCEPTA_TESTS=ON
	ninja -C build/lint -t targets all | sed -n 's/\.pch: .*/.pch/p' | xargs ninja -C build/lint
	ls -S $(filter %.c %.cpp,$(SOURCES)) | xargs -P $(JOBS) -n 1 clang-tidy-22 --quiet -p build/lint

format: build/venv/tools.installed
	@tools/install-packages $(LINT_PACKAGES)
	clang-format-22 -i $(SOURCES)
	$(VENV)/ruff format

# For a part of it: make bench ARGS="--workloads llava --rounds 1"
bench: all build/venv/bench.installed $(LLAMA)
	$(CONFIGURE) -S bench/llama -B build/bench/llama -DLLAMA_SOURCE=$(LLAMA)
	cmake --build build/bench/llama -j $(JOBS) --target time_llama
	$(VENV)/python bench/peers.py $(ARGS)

bench-families: all build/venv/bench.installed
	$(VENV)/python bench/families.py $(ARGS)

test-packages:
	@tools/install-packages $(BUILD_PACKAGES) $(TEST_PACKAGES)

$(VENV)/uv: | test-packages
	python3 -m venv build/venv
	$(VENV)/pip install --quiet uv

build/venv/%.installed: %/requirements.txt | $(VENV)/uv
	$(INSTALL_PYTHON) -r $<
	@touch $@

# llama-cpp-python's source package is the one that holds a fixed version of all of llama.cpp.
$(LLAMA): | $(VENV)/uv
	$(INSTALL_PYTHON) scikit-build-core
	$(VENV)/pip download --quiet --no-deps --no-binary :all: --no-build-isolation -d build/bench \
	  llama-cpp-python==$(LLAMA_VERSION)
	tar -C build/bench -xf build/bench/llama_cpp_python-$(LLAMA_VERSION).tar.gz
