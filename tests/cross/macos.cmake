# The core is cross-built for macOS with the same toolchain as the released devices.
set(CMAKE_SYSTEM_NAME Darwin)
set(CMAKE_SYSTEM_PROCESSOR arm64)
set(ZIG ${CMAKE_CURRENT_LIST_DIR}/../../build/macos-tools/ziglang/zig)
set(ZIG_TARGET aarch64-macos.14.0)
include(${CMAKE_CURRENT_LIST_DIR}/../../release/device/zig.cmake)
# Zig turns UBSan on in an unoptimised build, which then takes longer to compile.
string(APPEND CMAKE_CXX_FLAGS_INIT " -fno-sanitize=all")
