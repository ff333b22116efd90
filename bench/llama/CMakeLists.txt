# Builds llama.cpp for this very CPU, with a program that times its encoder.
cmake_minimum_required(VERSION 3.25)
project(LlamaPeer LANGUAGES C CXX)

set(LLAMA_SOURCE "" CACHE PATH "llama.cpp's source tree")
set(CMAKE_BUILD_TYPE Release)
set(LLAMA_BUILD_MTMD ON CACHE BOOL "")
set(LLAMA_BUILD_COMMON OFF CACHE BOOL "")
set(GGML_NATIVE ON CACHE BOOL "")
add_subdirectory(${LLAMA_SOURCE} llama EXCLUDE_FROM_ALL)

add_executable(time_llama time_llama.cpp)
target_compile_features(time_llama PRIVATE cxx_std_20)
target_link_libraries(time_llama PRIVATE mtmd)
