# Builds llama.cpp for this very CPU, with a program that times its encoder. The tests of our
# libmtmd use its programs too.
cmake_minimum_required(VERSION 3.25)
project(LlamaPeer LANGUAGES C CXX)

set(LLAMA_SOURCE "" CACHE PATH "llama.cpp's source tree")
set(CMAKE_BUILD_TYPE Release)
foreach(part COMMON TOOLS SERVER)
  set(LLAMA_BUILD_${part} ON CACHE BOOL "" FORCE)
endforeach()
foreach(extra USE_PREBUILT_UI OPENSSL)
  set(LLAMA_${extra} OFF CACHE BOOL "" FORCE)
endforeach()
set(GGML_NATIVE ON CACHE BOOL "")
add_subdirectory(${LLAMA_SOURCE} llama EXCLUDE_FROM_ALL)
# These do no arithmetic, and take three times as long to compile with optimisation.
foreach(target llama-common cpp-httplib server-context llama-server-impl llama-mtmd-cli)
  target_compile_options(${target} PRIVATE -O0)
endforeach()

add_executable(time_llama time_llama.cpp)
target_compile_features(time_llama PRIVATE cxx_std_20)
target_link_libraries(time_llama PRIVATE mtmd)
