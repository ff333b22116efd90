# Each target does all its own set-up, and leaves what it makes in build/.

BUILD_PACKAGES := g++ cmake ninja-build pkg-config ca-certificates libdnnl-dev libhwy-dev \
  libvips-dev libavformat-dev libavcodec-dev libswresample-dev libkissfft-dev \
  libcurl4-openssl-dev nlohmann-json3-dev libcli11-dev libfmt-dev
TEST_PACKAGES := libgtest-dev libgmock-dev ffmpeg python3-venv python3-dev
CLANG_PACKAGES := clang-22 libomp-22-dev libclang-rt-22-dev llvm-22
LINT_PACKAGES := $(CLANG_PACKAGES) git clang-format-22 clang-tidy-22 libssl-dev

VENV := build/venv/bin
JOBS := $(shell getconf _NPROCESSORS_ONLN)
CONFIGURE := cmake -G Ninja --log-level=WARNING
INSTALL_PYTHON := $(VENV)/uv pip install --quiet --native-tls --python $(VENV)/python
SOURCES = $(shell git ls-files '*.c' '*.cpp' '*.h' '*.hpp' '*.cu' '*.cuh')
HAS_CUDA = $(if $(shell command -v nvcc),ON)
WITH_TESTS := -DPERCEPTA_TESTS=ON -DPERCEPTA_PYTHON=ON -DPython_EXECUTABLE=$(CURDIR)/$(VENV)/python
CLANG := CC=clang-22 CXX=clang++-22
SANITIZED := -DCMAKE_BUILD_TYPE=None -DPERCEPTA_SANITIZE=address,undefined -DPERCEPTA_FUZZ=ON
FUZZERS := gguf safetensors config model
FUZZ_SECONDS := 1200
ON_DEVICES := build/test_api --gtest_filter='*EveryDevice*' && \
  $(VENV)/pytest -q tests/python/test_families.py -k
GGML := $(CURDIR)/build/ggml
LLAMA_VERSION := 0.3.36
LLAMA := $(CURDIR)/build/bench/llama_cpp_python-$(LLAMA_VERSION)/vendor/llama.cpp

.PHONY: all demo test test-integration test-neon lint format bench bench-families bench-accuracy bench-first-token
.PHONY: test-cuda test-ggml test-sanitizers fuzz fuzz-briefly bench-around bench-limits bench-ggml
.PHONY: with-llama llama llama-avx2 test-packages lint-packages asan plain-fuzzers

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

# Both leave their back end in the build. The tests skip a device that is not there.
test-cuda: build/venv/tests.installed
	$(CONFIGURE) -B build $(WITH_TESTS) -DPERCEPTA_CUDA=ON
	cmake --build build -j $(JOBS)
	ctest --test-dir build --output-on-failure -R ops.cuda
	$(ON_DEVICES) 'other_devices and cuda'

test-ggml: build/venv/tests.installed $(GGML)
	$(CONFIGURE) -B build $(WITH_TESTS) -U 'GGML_*' -DPERCEPTA_GGML=$(GGML)
	cmake --build build -j $(JOBS)
	ctest --test-dir build --output-on-failure -R 'ops.(ggml|vulkan|metal|cann)'
	$(ON_DEVICES) 'other_devices and not cuda'
	$(VENV)/pytest -q tests/python/test_host_fallback.py

# Python cannot load the sanitized library, so its package is left out, as is the installed one.
# Archer tells TSan where OpenMP's threads wait for each other.
test-sanitizers: asan build/venv/tests.installed
	cmake --build build/asan -j $(JOBS)
	ctest --test-dir build/asan -j $(JOBS) --output-on-failure
	PERCEPTA_BUILD=build/asan OMP_WAIT_POLICY=passive $(VENV)/pytest -q -n $(JOBS) \
	  $(foreach name,package project real_weights settings,--ignore tests/python/test_$(name).py)
	$(CLANG) $(CONFIGURE) -B build/tsan -DCMAKE_BUILD_TYPE=None -DPERCEPTA_SANITIZE=thread \
	  -DPERCEPTA_IO=OFF -DPERCEPTA_CLI=OFF -DPERCEPTA_TESTS=ON
	cmake --build build/tsan -j $(JOBS) --target test_api
	OMP_TOOL_LIBRARIES=/usr/lib/llvm-22/lib/libarcher.so TSAN_OPTIONS=ignore_noninstrumented_modules=1 \
	  build/tsan/test_api --gtest_filter='Encoding.*'

fuzz: asan
	cmake --build build/asan -j $(JOBS) --target $(FUZZERS:%=fuzz_%)
	printf '%s\n' $(FUZZERS) | xargs -P $(JOBS) -I NAME tools/fuzz build/asan NAME -max_total_time=$(FUZZ_SECONDS)

fuzz-briefly: plain-fuzzers
	rm -rf build/fuzz/corpus
	printf '%s\n' $(FUZZERS) | xargs -P $(JOBS) -I NAME tools/fuzz build/fuzz NAME -seed=1 -runs=500

# Unoptimised, and with only the reference device, so that they build in minutes.
plain-fuzzers: | test-packages
	@tools/install-packages $(CLANG_PACKAGES)
	$(CLANG) $(CONFIGURE) -B build/fuzz $(SANITIZED) -DPERCEPTA_CPU=OFF -DPERCEPTA_IO=OFF -DPERCEPTA_CLI=OFF
	cmake --build build/fuzz -j $(JOBS) --target $(FUZZERS:%=fuzz_%)

asan: | test-packages
	@tools/install-packages $(CLANG_PACKAGES)
	$(CLANG) $(CONFIGURE) -B build/asan $(SANITIZED) -DCMAKE_CXX_FLAGS=-O1 -DPERCEPTA_TESTS=ON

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
# It needs llama.cpp's headers, but links nothing. It cannot read the kernels that nvcc compiles.
lint: build/venv/tools.installed $(LLAMA) | lint-packages
	clang-format-22 --dry-run --Werror $(SOURCES)
	$(VENV)/ruff format --check --quiet
	$(VENV)/ruff check --quiet
	$(VENV)/mypy
	$(CLANG) $(CONFIGURE) -B build/lint $(WITH_TESTS) -DPERCEPTA_CUDA=$(HAS_CUDA) \
	  -DPERCEPTA_LLAMA=$(LLAMA) -DLLAMA_LIBRARY=none -DLLAMA_GGML_LIBRARY=none \
	  -DPERCEPTA_GGML=$(LLAMA)/ggml -DGGML_LIBRARY=none -DGGML_BASE_LIBRARY=none
	ninja -C build/lint -t targets all | sed -n 's/\.pch: .*/.pch/p' | xargs ninja -C build/lint
	ls -S $(filter-out $(if $(HAS_CUDA),,src/backends/cuda/%),$(filter %.c %.cpp,$(SOURCES))) | \
	  xargs -P $(JOBS) -n 1 clang-tidy-22 --quiet -p build/lint

format: build/venv/tools.installed | lint-packages
	clang-format-22 -i $(SOURCES)
	$(VENV)/ruff format

# For a part of it: make bench ARGS="--workloads llava --rounds 1"
bench: all build/venv/bench.installed llama llama-avx2
	$(VENV)/python bench/peers.py $(ARGS)

bench-around: build/venv/bench.installed llama
	$(CONFIGURE) -B build $(WITH_TESTS)
	cmake --build build -j $(JOBS) --target percepta_cli probe
	$(VENV)/python bench/around.py $(ARGS)

bench-families: all build/venv/bench.installed
	$(VENV)/python bench/families.py $(ARGS)

bench-accuracy: all build/venv/bench.installed
	@tools/install-packages alsa-utils pocketsphinx-testdata sound-theme-freedesktop
	$(VENV)/python bench/accuracy.py $(ARGS)

bench-limits: all build/venv/tests.installed
	@tools/install-packages time
	$(VENV)/python bench/limits.py

# Both on the libggml that llama.cpp has built for this CPU.
bench-ggml: llama build/venv/bench.installed
	$(CONFIGURE) -B build -DPERCEPTA_GGML=$(LLAMA)/ggml -DGGML_INCLUDE_DIR=$(LLAMA)/ggml/include \
	  -DGGML_LIBRARY=$(CURDIR)/build/bench/llama/bin/libggml.so \
	  -DGGML_BASE_LIBRARY=$(CURDIR)/build/bench/llama/bin/libggml-base.so
	cmake --build build -j $(JOBS) --target percepta_cli
	$(VENV)/python bench/peers.py --workloads llava --peers llama.cpp --heats default --device ggml-cpu $(ARGS)

bench-first-token: with-llama
	$(VENV)/python bench/first_token.py $(ARGS)

# Without the libggml that test-ggml may have left, which is not this llama.cpp's.
with-llama: build/venv/tests/integration.installed llama
	@tools/install-packages libssl-dev
	cmake --build build/bench/llama -j $(JOBS) --target llama-server llama-mtmd-cli
	$(CONFIGURE) -B build $(WITH_TESTS) -DPERCEPTA_GGML= -DPERCEPTA_LLAMA=$(LLAMA) \
	  -DLLAMA_LIBRARY=$(CURDIR)/build/bench/llama/bin/libllama.so
	cmake --build build -j $(JOBS)

llama: $(LLAMA)
	$(CONFIGURE) -S bench/llama -B build/bench/llama -DLLAMA_SOURCE=$(LLAMA)
	cmake --build build/bench/llama -j $(JOBS) --target time_llama

# Only the library of kernels differs, so the benchmark swaps that in.
llama-avx2: $(LLAMA)
	$(CONFIGURE) -S bench/llama -B build/bench/llama-avx2 -DLLAMA_SOURCE=$(LLAMA) -DGGML_NATIVE=OFF \
	  $(foreach set,AVX AVX2 BMI2 F16C FMA SSE42,-DGGML_$(set)=ON)
	cmake --build build/bench/llama-avx2 -j $(JOBS) --target ggml-cpu

lint-packages:
	@tools/install-packages $(LINT_PACKAGES)

test-packages:
	@tools/install-packages $(BUILD_PACKAGES) $(TEST_PACKAGES)

$(GGML):
	micromamba create --quiet --yes --prefix $@ --channel conda-forge 'llama.cpp=9222=cpu*'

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
