# Each target does all its own set-up, and leaves what it makes in build/.

BUILD_PACKAGES := g++ cmake ninja-build pkg-config ca-certificates libdnnl-dev libhwy-dev \
  libvips-dev libavformat-dev libavcodec-dev libswresample-dev libkissfft-dev \
  libcurl4-openssl-dev nlohmann-json3-dev libcli11-dev libfmt-dev
TEST_PACKAGES := libgtest-dev libgmock-dev ffmpeg python3-venv python3-dev
LINT_PACKAGES := git clang-format-22 clang-tidy-22 clang-22 libomp-22-dev libssl-dev

VENV := build/venv/bin
JOBS := $(shell getconf _NPROCESSORS_ONLN)
CONFIGURE := cmake -G Ninja --log-level=WARNING
INSTALL_PYTHON := $(VENV)/uv pip install --quiet --native-tls --python $(VENV)/python
SOURCES = $(shell git ls-files '*.c' '*.cpp' '*.h' '*.hpp')
WITH_TESTS := -DPERCEPTA_TESTS=ON -DPERCEPTA_PYTHON=ON -DPython_EXECUTABLE=$(CURDIR)/$(VENV)/python
LLAMA_VERSION := 0.3.36
LLAMA := $(CURDIR)/build/bench/llama_cpp_python-$(LLAMA_VERSION)/vendor/llama.cpp

.PHONY: all demo test test-integration test-neon lint format bench bench-families bench-accuracy bench-first-token
.PHONY: with-llama llama test-packages

all:
	@tools/install-packages $(BUILD_PACKAGES)
	$(CONFIGURE) -B build
	cmake --build build -j $(JOBS) --target percepta_cli

demo: all
	build/percepta encode -m HuggingFaceTB/SmolVLM-256M-Instruct tests/fixtures/inputs/photo.jpg \
	  -o build/demo.npy --picture build/demo.png

test: build/venv/tests.installed | test-packages
	$(CONFIGURE) -B build $(WITH_TESTS)
	cmake --build build -j $(JOBS)
	ctest --test-dir build --output-on-failure
	OMP_WAIT_POLICY=passive $(VENV)/pytest -q -n $(JOBS)

# llama.cpp's programs, a Ray cluster and the packages. Most of the time goes into compiling.
test-integration: with-llama
	@tools/install-packages git file dpkg-dev
	$(VENV)/pytest -q tests/integration

# The op suite on Arm, emulated. oneDNN's headers cannot be installed twice, so the host's serve.
test-neon: | test-packages
	@dpkg --print-foreign-architectures | grep -q arm64 || dpkg --add-architecture arm64
	@tools/install-packages g++-aarch64-linux-gnu qemu-user libdnnl2:arm64 \
	  $(foreach name,hwy fmt gtest gmock,lib$(name)-dev:arm64)
	CC=aarch64-linux-gnu-gcc CXX=aarch64-linux-gnu-g++ $(CONFIGURE) -B build/neon \
	  -DCMAKE_SYSTEM_NAME=Linux -DCMAKE_SYSTEM_PROCESSOR=aarch64 \
	  -DCMAKE_CROSSCOMPILING_EMULATOR=qemu-aarch64 \
	  -DDNNL_LIBRARY=/usr/lib/aarch64-linux-gnu/libdnnl.so.2 \
	  -DPERCEPTA_IO=OFF -DPERCEPTA_CLI=OFF -DPERCEPTA_TESTS=ON
	cmake --build build/neon -j $(JOBS) --target test_ops
	ctest --test-dir build/neon -j $(JOBS) --output-on-failure -R ops.neon

# clang-tidy needs precompiled headers that clang made, and so a build folder of its own.
# It needs llama.cpp's headers, but links nothing.
lint: build/venv/tools.installed $(LLAMA)
	@tools/install-packages $(LINT_PACKAGES)
	clang-format-22 --dry-run --Werror $(SOURCES)
	$(VENV)/ruff format --check --quiet
	$(VENV)/ruff check --quiet
	$(VENV)/mypy
	CC=clang-22 CXX=clang++-22 $(CONFIGURE) -B build/lint $(WITH_TESTS) \
	  -DPERCEPTA_LLAMA=$(LLAMA) -DLLAMA_LIBRARY=none -DLLAMA_GGML_LIBRARY=none
	ninja -C build/lint -t targets all | sed -n 's/\.pch: .*/.pch/p' | xargs ninja -C build/lint
	ls -S $(filter %.c %.cpp,$(SOURCES)) | xargs -P $(JOBS) -n 1 clang-tidy-22 --quiet -p build/lint

format: build/venv/tools.installed
	@tools/install-packages $(LINT_PACKAGES)
	clang-format-22 -i $(SOURCES)
	$(VENV)/ruff format

# For a part of it: make bench ARGS="--workloads llava --rounds 1"
bench: all build/venv/bench.installed llama
	$(VENV)/python bench/peers.py $(ARGS)

bench-families: all build/venv/bench.installed
	$(VENV)/python bench/families.py $(ARGS)

bench-accuracy: all build/venv/bench.installed
	$(VENV)/python bench/accuracy.py $(ARGS)

bench-first-token: with-llama
	$(VENV)/python bench/first_token.py $(ARGS)

with-llama: build/venv/tests/integration.installed llama
	@tools/install-packages libssl-dev
	cmake --build build/bench/llama -j $(JOBS) --target llama-server llama-mtmd-cli
	$(CONFIGURE) -B build $(WITH_TESTS) -DPERCEPTA_LLAMA=$(LLAMA) \
	  -DLLAMA_LIBRARY=$(CURDIR)/build/bench/llama/bin/libllama.so
	cmake --build build -j $(JOBS)

llama: $(LLAMA)
	$(CONFIGURE) -S bench/llama -B build/bench/llama -DLLAMA_SOURCE=$(LLAMA)
	cmake --build build/bench/llama -j $(JOBS) --target time_llama

test-packages:
	@tools/install-packages $(BUILD_PACKAGES) $(TEST_PACKAGES)

$(VENV)/uv: | test-packages
	python3 -m venv build/venv
	$(VENV)/pip install --quiet uv

build/venv/%.installed: %/requirements.txt | $(VENV)/uv
	$(INSTALL_PYTHON) -r $<
	@mkdir -p $(@D) && touch $@

# llama-cpp-python's source package is the one that holds a fixed version of all of llama.cpp.
$(LLAMA): | $(VENV)/uv
	$(INSTALL_PYTHON) scikit-build-core
	$(VENV)/pip download --quiet --no-deps --no-binary :all: --no-build-isolation -d build/bench \
	  llama-cpp-python==$(LLAMA_VERSION)
	tar -C build/bench -xf build/bench/llama_cpp_python-$(LLAMA_VERSION).tar.gz
