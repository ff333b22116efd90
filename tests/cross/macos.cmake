# Zig's Clang brings macOS's C headers and libc++ with it, and so needs no SDK.
set(CMAKE_SYSTEM_NAME Darwin)
set(CMAKE_SYSTEM_PROCESSOR arm64)
set(tools ${CMAKE_CURRENT_LIST_DIR}/../../build/macos-tools)
set(CMAKE_C_COMPILER ${tools}/ziglang/zig cc -target aarch64-macos.14.0)
set(CMAKE_CXX_COMPILER ${tools}/ziglang/zig c++ -target aarch64-macos.14.0)
set(CMAKE_CXX_FLAGS_INIT "-g0 -fno-sanitize=all")  # Zig turns both on, which takes longer.
set(CMAKE_MODULE_LINKER_FLAGS_INIT -shared)  # Zig does not know -bundle, macOS's word for that.
set(CMAKE_AR /usr/bin/llvm-ar-22)
set(CMAKE_RANLIB /usr/bin/llvm-ranlib-22)
set(CMAKE_INSTALL_NAME_TOOL /usr/bin/llvm-install-name-tool-22)
