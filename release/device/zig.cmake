# Zig's Clang brings each system's C library and libc++ with it, and so needs no SDK. On Windows it
# also aligns the stack for AVX, which MinGW's GCC does not.
list(APPEND CMAKE_TRY_COMPILE_PLATFORM_VARIABLES ZIG ZIG_TARGET)
set(CMAKE_C_COMPILER ${ZIG} cc -target ${ZIG_TARGET})
set(CMAKE_CXX_COMPILER ${ZIG} c++ -target ${ZIG_TARGET})
set(CMAKE_CXX_FLAGS_INIT -g0)
set(CMAKE_MODULE_LINKER_FLAGS_INIT "-s -shared")  # Zig does not know -bundle, macOS's word for that.
foreach(language C CXX)
  set(CMAKE_${language}_ARCHIVE_CREATE "${ZIG} ar qcs <TARGET> <OBJECTS>")
  set(CMAKE_${language}_ARCHIVE_FINISH "")
endforeach()
set(CMAKE_INSTALL_NAME_TOOL true)  # CMake demands one for macOS, but a module needs none.
set(CMAKE_LINK_DEPENDS_USE_LINKER OFF)  # Zig refuses the option that this would pass.
