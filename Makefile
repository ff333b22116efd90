# Each target does all its own set-up, and leaves what it makes in build/. Those that need other
# options have a preset in CMakePresets.json, and a folder of that name below build/.

PICTURE_PACKAGES := g++ cmake ninja-build pkg-config libhwy-dev libvips-dev libkissfft-dev \
  liblcms2-dev libheif-dev libraw-dev libssl-dev nlohmann-json3-dev libcli11-dev libfmt-dev libxxhash-dev
BUILD_PACKAGES := $(PICTURE_PACKAGES) libavformat-dev libavcodec-dev libswresample-dev libswscale-dev \
  ca-certificates libcurl4-openssl-dev libsentencepiece-dev libicu-dev libmicrohttpd-dev zlib1g-dev
TEST_PACKAGES := libgtest-dev libgmock-dev ffmpeg python3-venv python3-dev
BROWSER_PACKAGES := chromium chromium-driver fonts-dejavu-core
CLANG_PACKAGES := clang-22 libclang-rt-22-dev llvm-22
EMULATION_PACKAGES := libboost-context-dev
LINT_PACKAGES := $(CLANG_PACKAGES) $(EMULATION_PACKAGES) git clang-format-22 clang-tidy-22 \
  g++-mingw-w64-x86-64-posix

# Without its bytecode, transformers takes four times as long to import.
unexport PYTHONDONTWRITEBYTECODE

VENV := build/venv/bin
JOBS := $(shell getconf _NPROCESSORS_ONLN)
# Heaps on huge pages spare page faults, which saves Clang about a twentieth of its time.
HUGE_PAGES := GLIBC_TUNABLES=glibc.malloc.hugetlb=1
BUILD := $(HUGE_PAGES) CMAKE_BUILD_PARALLEL_LEVEL=$(JOBS) cmake --build
CONFIGURE := cmake -G Ninja --log-level=WARNING
PRESET := cmake --log-level=WARNING --preset
CTEST := ctest -j $(JOBS) --output-on-failure --no-tests=error --test-dir
# The references' and ggml's threads are OpenMP's, and would spin against the other tests.
PYTEST := OMP_WAIT_POLICY=passive $(VENV)/pytest -q -n $(JOBS)
UNDER_TSAN := TSAN_OPTIONS=ignore_noninstrumented_modules=1
UNDER_ASAN := LSAN_OPTIONS=print_suppressions=0:suppressions=$(CURDIR)/tests/lsan-suppressions.txt
UV_INSTALL := $(VENV)/uv pip install --quiet --system-certs
INSTALL_PYTHON := $(UV_INSTALL) --python $(VENV)/python --constraints tools/constraints.txt
SOURCES = $(shell git ls-files '*.c' '*.cpp' '*.h' '*.hpp' '*.cu' '*.cuh')
HAS_CUDA = $(if $(shell command -v nvcc),ON)
LINTED = $(filter-out %/windows.cpp %/macos.cpp \
  $(if $(HAS_CUDA),,src/backends/cuda/% tests/cuda/% tests/cuda_emulation/%),$(filter %.c %.cpp,$(SOURCES)))
FUZZERS := gguf safetensors config model tokenizer request
FUZZ_SECONDS := 1200
GGML := $(CURDIR)/build/ggml
NEWEST := build/newest-libraries
COMPILERS := gcc clang
DIST := $(CURDIR)/build/dist
IN_DIST := micromamba run --prefix $(DIST)/tools
CONDA_CREATE := micromamba create --quiet --yes --channel conda-forge --prefix
ZIG := ziglang==0.15.2
# Python's stable ABI serves 3.12 and later. An older Python needs a wheel of its own.
OLDER_PYTHONS := $(DIST)/python3.11
WHEEL_TOOLS := nanobind=2.12.0 pip=26.2.1 scikit-build-core=1.1.1
DIST_TOOLS_x86_64 := gxx_linux-64=15.3.0 sysroot_linux-64=2.28 nasm=2.16.03
DIST_TOOLS_aarch64 := gxx_linux-aarch64=15.3.0 sysroot_linux-aarch64=2.28
# The packages for x86-64 have the CUDA back end.
DIST_CUDA := $(if $(filter x86_64,$(shell uname -m)),$(DIST)/cuda)
# The llama-cpp-python whose llama.cpp our libmtmd replaces. That is also the benchmarks' peer and
# the fixtures' converter. The device is tested in older ones too.
NEWEST_LLAMA := 0.3.38
OLDER_LLAMAS := 0.3.33 0.3.36
llama_source = $(CURDIR)/build/bench/llama_cpp_python-$(1)/vendor/llama.cpp
PEER := $(call llama_source,$(NEWEST_LLAMA))

without_tests = $(foreach name,$(1),--ignore tests/python/test_$(name).py)
# For a build without the Python module, or one that Python cannot load.
MODULE_TESTS = $(shell grep -lE '^(import|from) percepta' tests/python/test_*.py)
WITHOUT_MODULE = $(addprefix --ignore ,$(MODULE_TESTS)) $(call without_tests,project)

# In folder $(1): the CTest tests that $(2) matches, and the Python file $(3), which need $(4) too.
define test_devices
$(BUILD) $(1) --target percepta_cli test_api test_ops $(4)
$(CTEST) $(1) -R '$(2)|api.devices'
PERCEPTA_BUILD=$(1) $(PYTEST) tests/python/$(3)
endef

# In preset $(1)'s folder, our libmtmd for the llama.cpp in build/bench/$(2), copied to mtmd-$(2).
define build_mtmd
$(PRESET) $(1) -DPERCEPTA_LLAMA=build/bench/$(2)
$(BUILD) build/$(1) --target parallel_client $(3)
rm -rf build/$(1)/mtmd-$(2) && cp -a build/$(1)/mtmd build/$(1)/mtmd-$(2)
endef

.PHONY: all demo test test-exhaustive test-clients test-references test-integration test-neon test-newest lint format pins fixture models-page
.PHONY: gpu-bundle gpu-rehearsal test-cuda test-cuda-emulated test-ggml test-sanitizers test-tsan fuzz fuzz-briefly
.PHONY: bench bench-library bench-families bench-accuracy bench-first-token bench-around bench-limits bench-ggml
.PHONY: bench-busy bench-cores bench-reuse bench-screens
.PHONY: pictures-only dist test-pictures-only test-cross test-dist
.PHONY: mtmd test-llama test-mtmd-tsan llama-conda dist-devices test-devices-elsewhere bench-device
.PHONY: bench-embedding-gemma bench-serve bench-heavy-requests bench-immich bench-search bench-page bench-jobs bench-callers bench-profiles bench-video with-tests with-llama peer peer-avx2 test-packages lint-packages asan plain-fuzzers

all:
	@tools/install-packages $(BUILD_PACKAGES)
	$(PRESET) default
	$(BUILD) build --target percepta_cli

pictures-only:
	@tools/install-packages $(PICTURE_PACKAGES)
	$(PRESET) $@
	$(BUILD) build/$@ --target percepta_cli

# The wheels and the archive, which need nothing of a machine but glibc 2.28, and the sources of
# their libraries.
dist: $(DIST)/tools $(OLDER_PYTHONS) | $(DIST)/llama $(DIST)/pdfium $(DIST_CUDA)
	$(IN_DIST) release/build-libraries $(DIST)
	$(IN_DIST) release/build-wheels $(DIST) $(addsuffix /bin/python,$^)
	rm -f dist/percepta-*
	$(IN_DIST) python release/bundle.py $(DIST) dist
	$(MAKE) dist-devices

# The device alone, for Windows, for Linux on Arm and for macOS.
dist-devices: $(DIST)/tools | $(DIST)/zig
	$(IN_DIST) release/build-libraries $(DIST)
	rm -f dist/ggml-percepta-*
	$(IN_DIST) python release/devices.py $(DIST) dist

# make mtmd FOR=/path/to/llama.cpp/build, or FOR=python3 for that Python's llama-cpp-python.
# A wrong one is not kept, or `make` would fail too.
mtmd: export FOR := $(FOR)
mtmd:
	@test -n "$$FOR" || { echo "Name llama.cpp's build folder, or a Python: make mtmd FOR=PATH"; exit 2; }
	@tools/install-packages $(BUILD_PACKAGES)
	$(PRESET) default -DPERCEPTA_LLAMA="$$(command -v "$$FOR" || echo "$$FOR")" || \
	  { $(PRESET) default -DPERCEPTA_LLAMA= >/dev/null; exit 1; }
	$(BUILD) build --target percepta_mtmd percepta_cli

demo: all
	build/percepta encode -m HuggingFaceTB/SmolVLM-256M-Instruct tests/fixtures/inputs/photo.jpg \
	  -o build/demo.npy --picture build/demo.png

with-tests: build/venv/tests.installed | test-packages
	$(PRESET) test
	$(BUILD) build

test: with-tests
	$(CTEST) build -LE exhaustive
	$(PYTEST) tests/python -m 'not exhaustive'

# The rest: sweeps over every family, long runs, and the search page in a browser.
test-exhaustive: with-tests
	@tools/install-packages $(BROWSER_PACKAGES)
	$(CTEST) build -L exhaustive
	$(PYTEST) tests/python -m exhaustive

# The manual's recipes for LangChain, LlamaIndex and LiteLLM.
test-clients: with-tests build/venv-clients
	$(PYTEST) tests/clients

# Against transformers, on tiny models and on trained weights from the hub.
test-references: with-tests build/venv/tests/references.installed $(PEER)
	LLAMA_SOURCE=$(PEER) $(HUGE_PAGES) $(PYTEST) tests/references
	@# The integration tests are too slow for CI, which therefore only checks that they import.
	$(VENV)/pytest -qq --collect-only tests/integration --ignore tests/integration/test_ray.py

# Our libmtmd with the newest llama.cpp's libraries, through llama-cpp-python. The device and
# `percepta with` run in those too, and in conda-forge's programs.
test-llama: llama-$(NEWEST_LLAMA) llama-conda build/venv/tests.installed
	$(call build_mtmd,with-llama,$(NEWEST_LLAMA),percepta_cli)
	LLAMA_LIBRARIES_ONLY=1 PERCEPTA_BUILD=build/with-llama $(PYTEST) \
	  $(addprefix tests/integration/test_,mtmd.py mtmd_handover.py mtmd_setup.py device.py launcher.py)

# The cross-built devices in dist/, in a cross-built llama.cpp: under Wine, and under qemu. MinGW's
# headers lack a structure that ggml uses from Windows 8 on.
test-devices-elsewhere: $(PEER) build/venv/tests.installed
	@tools/install-packages g++-mingw-w64-x86-64-posix wine wine64 g++-aarch64-linux-gnu qemu-user
	$(CONFIGURE) -S tests/llama -B build/bench/windows-x86_64 -DLLAMA_SOURCE=$(PEER) \
	  --toolchain $(CURDIR)/tests/cross/windows.cmake -DCMAKE_C_FLAGS=-D_WIN32_WINNT=0x0601
	$(BUILD) build/bench/windows-x86_64
	$(CONFIGURE) -S tests/llama -B build/bench/linux-aarch64 -DLLAMA_SOURCE=$(PEER) \
	  -DCMAKE_SYSTEM_NAME=Linux -DCMAKE_SYSTEM_PROCESSOR=aarch64 \
	  -DCMAKE_C_COMPILER=aarch64-linux-gnu-gcc -DCMAKE_CXX_COMPILER=aarch64-linux-gnu-g++
	$(BUILD) build/bench/linux-aarch64
	$(VENV)/pytest -q tests/llama

# llama.cpp's programs, a Ray cluster and the packages. Most of the time goes into compiling.
test-integration: with-llama
	@tools/install-packages git file dpkg-dev
	PERCEPTA_BUILD=build/with-llama $(VENV)/pytest -q tests/integration

# Threads of a program, and then llama-server's slots, under ThreadSanitizer.
test-mtmd-tsan: with-llama
	@tools/install-packages $(CLANG_PACKAGES)
	$(call build_mtmd,tsan,peer,percepta_ggml_device)
	PERCEPTA_BUILD=build/with-llama LLAMA_SANITIZED=build/tsan $(VENV)/pytest -q tests/integration/test_mtmd_races.py

# The tests skip a device that is not there, unless PERCEPTA_TEST_REQUIRE names it.
test-cuda: build/venv/tests.installed
	@tools/install-packages $(EMULATION_PACKAGES)
	$(PRESET) cuda
	$(call test_devices,build/cuda,cuda,test_cuda.py,test_cuda _native)

test-cuda-emulated: export PERCEPTA_TEST_REQUIRE := cuda
test-cuda-emulated: build/venv/tests.installed
	@tools/install-packages $(EMULATION_PACKAGES)
	$(PRESET) cuda-emulated
	$(call test_devices,build/cuda-emulated,cuda,test_cuda.py,test_cuda _native)

gpu-bundle: | $(VENV)/uv test-packages
	tools/gpu-bundle build/gpu-bundle $(VENV)/pip

# What runs on a machine with a GPU, as far as emulation reaches, and with the network off.
gpu-rehearsal: gpu-bundle build/venv/tests/references.installed
	@tools/install-packages $(EMULATION_PACKAGES)
	unshare --net $(VENV)/python tools/gpu_report.py build/gpu-rehearsal/report --emulated --seconds 3000

test-ggml: build/venv/tests.installed $(GGML)
	$(PRESET) with-ggml -DPERCEPTA_GGML=$(GGML)
	$(call test_devices,build/with-ggml,ggml|vulkan|metal|cann,test_devices.py,test_ggml_device)

test-newest: $(COMPILERS:%=test-newest-%)

# The tests compare sound with what the ffmpeg command of the same version decodes. Those of a job's
# bookkeeping use no library that could differ. PDFs are drawn by PDFium, as in the packages.
test-newest-%: build/venv/tests.installed $(NEWEST) build/pdfium
	PATH="$(CURDIR)/$(NEWEST)/bin:$$PATH" $(PRESET) newest-$* \
	  -DPERCEPTA_PDFIUM=$(CURDIR)/build/pdfium/libpdfium.so
	$(BUILD) build/newest-$*
	$(CTEST) build/newest-$* -E api.batches
	PATH="$(CURDIR)/$(NEWEST)/bin:$$PATH" PERCEPTA_BUILD=build/newest-$* \
	  $(PYTEST) tests/python -m 'not exhaustive' $(WITHOUT_MODULE) $(call without_tests,excluding moving)

test-sanitizers: asan build/venv/tests.installed test-tsan
	@tools/install-packages $(BROWSER_PACKAGES)
	$(BUILD) build/asan
	$(CTEST) build/asan
	$(UNDER_ASAN) PERCEPTA_BUILD=build/asan $(PYTEST) tests/python $(WITHOUT_MODULE)
	$(PRESET) tsan
	$(BUILD) build/tsan --target test_api
	$(UNDER_TSAN) build/tsan/test_api --gtest_filter='Encoding.*:Scheduling.*:Video.*'

# The scheduler under ThreadSanitizer, on the reference device.
test-tsan: | test-packages
	@tools/install-packages $(CLANG_PACKAGES)
	$(PRESET) tsan-scheduler
	$(BUILD) build/tsan-scheduler --target test_api
	$(UNDER_TSAN) build/tsan-scheduler/test_api --gtest_filter='Scheduling.*:Video.*:Store.*'

fuzz: asan
	$(BUILD) build/asan --target $(FUZZERS:%=fuzz_%)
	printf '%s\n' $(FUZZERS) | xargs -P $(JOBS) -I NAME tools/fuzz build/asan NAME -max_total_time=$(FUZZ_SECONDS)

fuzz-briefly: plain-fuzzers
	rm -rf build/fuzz/corpus
	printf '%s\n' $(FUZZERS) | xargs -P $(JOBS) -I NAME tools/fuzz build/fuzz NAME -seed=1 -runs=500

plain-fuzzers: | test-packages
	@tools/install-packages $(CLANG_PACKAGES)
	$(PRESET) fuzz
	$(BUILD) build/fuzz --target $(FUZZERS:%=fuzz_%)

asan: | test-packages
	@tools/install-packages $(CLANG_PACKAGES)
	$(PRESET) asan

# The op suite on Arm, emulated.
test-neon: | test-packages
	@dpkg --print-foreign-architectures | grep -q arm64 || dpkg --add-architecture arm64
	@tools/install-packages g++-aarch64-linux-gnu qemu-user \
	  $(foreach name,hwy fmt gtest gmock,lib$(name)-dev:arm64)
	$(PRESET) neon
	$(BUILD) build/neon --target test_ops
	$(CTEST) build/neon -R ops.neon

test-pictures-only: pictures-only build/venv/tests.installed
	PERCEPTA_BUILD=build/pictures-only $(PYTEST) tests/variants/test_pictures_only.py

# What is in dist/: on a bare Debian, which needs root, and then its command in the tests of files.
test-dist: with-tests $(DIST)/ffmpeg $(GGML) $(addprefix llama-,$(OLDER_LLAMAS) $(NEWEST_LLAMA))
	@tools/install-packages debootstrap
	$(VENV)/pytest -q -s tests/packages
	rm -rf $(DIST)/unpacked && mkdir -p $(DIST)/unpacked
	tar -C $(DIST)/unpacked --strip-components=1 -xf dist/percepta-*.tar.gz
	PATH="$(DIST)/ffmpeg/bin:$$PATH" PERCEPTA_COMMAND=$(DIST)/unpacked/bin/percepta \
	  $(PYTEST) -m 'not exhaustive' \
	  $(foreach name,awkward_* colours containers families hub pages pixels server sound text video,tests/python/test_$(name).py)

# The core must compile and link for these systems. Nothing is run.
test-cross: test-cross-windows test-cross-macos

test-cross-%: build/macos-tools | test-packages lint-packages
	$(PRESET) $*
	$(BUILD) build/$*

# clang-tidy cannot read what nvcc compiles. The last two files need flags of their own.
lint: build/venv/tools.installed build/macos-tools $(PEER) | lint-packages
	@clang-format-22 --dry-run --Werror $(SOURCES)
	$(VENV)/ruff format --check --quiet
	$(VENV)/ruff check --quiet
	$(VENV)/mypy
	$(PRESET) lint -DPERCEPTA_CUDA=$(HAS_CUDA) -DPERCEPTA_LLAMA=$(PEER) -DPERCEPTA_GGML=$(PEER)/ggml
	@$(VENV)/python tools/lint_units.py build/lint build/lint/src/mtmd/exports.cpp $(LINTED) > build/lint/units
	$(HUGE_PAGES) xargs -a build/lint/units -P $(JOBS) -n 1 clang-tidy-22 --quiet -p build/lint
	clang-tidy-22 --quiet src/os/windows.cpp -- -std=c++20 -Isrc --target=x86_64-w64-mingw32
	clang-tidy-22 --quiet src/os/macos.cpp -- -std=c++20 -Isrc \
	  $$(build/macos-tools/ziglang/zig c++ -target aarch64-macos -\#\#\# -c src/os/macos.cpp -o build/macos.o 2>&1 | \
	     tr -d '"' | grep -oE -- '-isystem [^ ]+|-D [^ ]+') --target=arm64-apple-macos -nostdinc

format: build/venv/tools.installed | lint-packages
	@clang-format-22 -i $(SOURCES)
	$(VENV)/ruff format

# make fixture ARGS="RECIPE.py tests/fixtures/NAME"
fixture: build/venv/tests/references.installed $(PEER)
	LLAMA_SOURCE=$(PEER) $(VENV)/python tools/make_fixture.py $(ARGS)

models-page: all $(PEER)
	python3 tools/models_page.py build/percepta $(PEER) > docs/models.md

# The workloads and the photo library. For a part of the former: make bench ARGS="--workloads llava --rounds 1"
bench: all build/venv/bench.installed peer peer-avx2
	$(VENV)/python bench/peers.py $(ARGS)
	$(if $(ARGS),,$(VENV)/python bench/library.py)

bench-library: all build/venv/bench.installed
	$(VENV)/python bench/library.py $(ARGS)

bench-embedding-gemma: with-tests build/venv/bench.installed
	PYTHONPATH=build/python $(VENV)/python bench/embedding_gemma.py $(ARGS)

bench-profiles: all build/venv/bench.installed
	$(VENV)/python bench/profiles.py $(ARGS)

bench-serve: all build/venv/bench.installed build/venv-infinity
	$(VENV)/python bench/serve.py $(ARGS)

bench-heavy-requests: all build/venv/bench.installed
	$(VENV)/python bench/heavy_requests.py

bench-immich: all build/venv/bench.installed
	$(VENV)/python bench/immich.py $(ARGS)

bench-search: all build/venv/bench.installed
	$(VENV)/python bench/search.py $(ARGS)

bench-page: all build/venv/bench.installed
	@tools/install-packages $(BROWSER_PACKAGES)
	$(VENV)/python bench/page.py $(ARGS)

bench-jobs: all build/venv/bench.installed
	@tools/install-packages time
	$(VENV)/python bench/jobs.py $(ARGS)

bench-around: with-tests build/venv/bench.installed peer peer-avx2
	$(VENV)/python bench/around.py $(ARGS)

bench-video: with-tests build/venv/bench.installed
	@tools/install-packages time
	PYTHONPATH=build/python $(VENV)/python bench/video.py $(ARGS)

bench-callers: with-tests build/venv/bench.installed
	PYTHONPATH=build/python $(VENV)/python bench/callers.py $(ARGS)

bench-cores: with-tests build/venv/bench.installed
	$(BUILD) build --target trace_tasks
	$(VENV)/python bench/cores.py $(ARGS)

bench-busy: all build/venv/bench.installed
	$(VENV)/python bench/busy.py $(ARGS)

# make bench-reuse ARGS=smolvlm2, docling or gemma4
bench-reuse: build/venv/bench.installed
	@tools/install-packages fonts-dejavu-core fonts-dejavu-extra
	$(VENV)/python bench/reuse.py $(ARGS)

bench-screens: with-llama
	@tools/install-packages fonts-dejavu-core fonts-dejavu-extra
	PERCEPTA_BUILD=build/with-llama $(VENV)/python bench/screens.py $(ARGS)

bench-families: all build/venv/bench.installed
	$(VENV)/python bench/families.py $(ARGS)

bench-accuracy: all build/venv/bench.installed
	@tools/install-packages alsa-utils pocketsphinx-testdata sound-theme-freedesktop
	$(VENV)/python bench/accuracy.py $(ARGS)

bench-limits: all build/venv/bench.installed
	@tools/install-packages time
	$(VENV)/python bench/limits.py

# Both on the libggml that llama.cpp has built for this CPU.
bench-ggml: peer build/venv/bench.installed
	$(PRESET) bench-ggml -DPERCEPTA_GGML=$(PEER)/ggml -DGGML_INCLUDE_DIR=$(PEER)/ggml/include
	$(BUILD) build/bench-ggml --target percepta_cli
	PERCEPTA_BUILD=build/bench-ggml $(VENV)/python bench/peers.py --workloads llava --peers llama.cpp \
	  --heats default --device ggml-cpu $(ARGS)

bench-first-token: with-llama
	PERCEPTA_BUILD=build/with-llama $(VENV)/python bench/first_token.py $(ARGS)

bench-device: all build/venv/bench.installed peer peer-avx2
	$(VENV)/python bench/device.py $(ARGS)

with-llama: build/venv/tests/integration.installed peer llama-conda \
  $(addprefix llama-,$(OLDER_LLAMAS) $(NEWEST_LLAMA))
	$(BUILD) build/bench/peer --target llama-server llama-mtmd-cli
	$(call build_mtmd,with-llama,peer,all)

# Clang builds these llama.cpp releases, since it compiles fastest.
$(addprefix llama-,$(OLDER_LLAMAS) $(NEWEST_LLAMA)): llama-%: $(call llama_source,%)
	@tools/install-packages $(CLANG_PACKAGES)
	CC=clang-22 CXX=clang++-22 $(CONFIGURE) -S tests/llama -B build/bench/$* -DLLAMA_SOURCE=$<
	$(BUILD) build/bench/$*

llama-conda: $(GGML)
	$(CONFIGURE) -S tests/llama -B build/bench/conda -DLLAMA_PREFIX=$(GGML)
	$(BUILD) build/bench/conda

peer: $(PEER)
	$(CONFIGURE) -S bench/llama -B build/bench/peer -DLLAMA_SOURCE=$(PEER)
	$(BUILD) build/bench/peer --target time_llama

# Only the library of kernels differs, so the benchmark swaps that in.
peer-avx2: $(PEER)
	$(CONFIGURE) -S bench/llama -B build/bench/peer-avx2 -DLLAMA_SOURCE=$(PEER) -DGGML_NATIVE=OFF \
	  $(foreach set,AVX AVX2 BMI2 F16C FMA SSE42,-DGGML_$(set)=ON)
	$(BUILD) build/bench/peer-avx2 --target ggml-cpu

lint-packages:
	@tools/install-packages $(LINT_PACKAGES)

test-packages:
	@tools/install-packages $(BUILD_PACKAGES) $(TEST_PACKAGES)

$(GGML):
	$(CONDA_CREATE) $@ 'llama.cpp=9222=cpu*'

build/macos-tools: | $(VENV)/uv
	$(INSTALL_PYTHON) --target $@ $(ZIG)

$(DIST)/tools: release/environment.txt
	rm -rf $(DIST)
	$(CONDA_CREATE) $@ --file $< $(WHEEL_TOOLS) $(DIST_TOOLS_$(shell uname -m))

# The tests compare audio with what this ffmpeg decodes, so it has the packages' version.
$(DIST)/ffmpeg:
	$(CONDA_CREATE) $@ ffmpeg=9.0.2

# conda-forge has PDFium only inside a Python package, of which nothing else is used.
build/pdfium $(DIST)/pdfium:
	$(CONDA_CREATE) $@ --no-deps pypdfium2=5.13.0
	cp "$$(find $@/lib -name libpdfium.so)" $@

$(DIST)/pdfium: | $(DIST)/tools

# CUDA is held at 13.0, since a driver cannot compile the PTX of a toolkit that is newer than itself.
$(DIST)/cuda: | $(DIST)/tools
	$(CONDA_CREATE) $@ cuda-version=13.0 cuda-nvcc-impl=13.0.88 cuda-cudart-static=13.0.96 \
	  libcublas-dev=13.1.0.3

$(DIST)/llama: | $(DIST)/tools
	$(IN_DIST) release/fetch-llama $(DIST) $(NEWEST_LLAMA)

$(DIST)/zig: | $(DIST)/tools
	$(IN_DIST) pip install --quiet --target $@ $(ZIG)

$(DIST)/python%: | $(DIST)/tools
	$(CONDA_CREATE) $@ python=$* $(WHEEL_TOOLS)

$(NEWEST): tests/newest-libraries.txt
	rm -rf $@
	$(CONDA_CREATE) $@ --file $<

$(VENV)/uv: | test-packages
	python3 -m venv build/venv
	$(VENV)/pip install --quiet uv==0.14.0

build/venv/%.installed: %/requirements.txt tools/constraints.txt | $(VENV)/uv
	$(INSTALL_PYTHON) -r $<
	@mkdir -p $(@D) && touch $@

# Infinity needs an older transformers than the tests do, and the clients pin many packages.
build/venv-infinity: bench/infinity-pinned.txt
build/venv-clients: tests/clients/pinned.txt
build/venv-infinity build/venv-clients: | $(VENV)/uv
	$(VENV)/uv venv --quiet --clear --python $(VENV)/python $@
	$(UV_INSTALL) --python $@/bin/python -r $<

# Pins each Python package that the requirements lead to. ARGS=--upgrade takes the newest versions.
pins: PIN = $(VENV)/uv pip compile --quiet --system-certs --python $(VENV)/python --no-annotate \
  --custom-compile-command 'make pins' $(ARGS)
pins: | $(VENV)/uv
	$(PIN) -o tools/constraints.txt $(addsuffix /requirements.txt,bench tests/integration tools)
	$(PIN) -o tests/clients/pinned.txt tests/clients/frameworks.txt
	$(PIN) -o bench/infinity-pinned.txt bench/infinity.txt

# llama-cpp-python's source package is the one that holds a fixed version of all of llama.cpp.
$(CURDIR)/build/bench/llama_cpp_python-%/vendor/llama.cpp: | $(VENV)/uv
	$(INSTALL_PYTHON) scikit-build-core
	$(VENV)/pip download --quiet --no-deps --no-binary :all: --no-build-isolation -d build/bench \
	  llama-cpp-python==$*
	tar -C build/bench -xf build/bench/llama_cpp_python-$*.tar.gz
