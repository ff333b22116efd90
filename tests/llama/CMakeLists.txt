# Builds rows_client on an unmodified llama.cpp: one that is installed, or the libraries of a source
# tree. Only ggml's kernels are optimised, since that compiles fastest.
cmake_minimum_required(VERSION 3.25)
project(LlamaForTests LANGUAGES C CXX)

set(LLAMA_SOURCE "" CACHE PATH "llama.cpp's source tree")
set(LLAMA_PREFIX "" CACHE PATH "In its place, an installed llama.cpp")
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY $<1:${PROJECT_BINARY_DIR}/bin>)
add_executable(rows_client rows_client.cpp)
target_compile_features(rows_client PRIVATE cxx_std_20)

if(LLAMA_PREFIX)
  # A prefix such as conda's also holds a C library's headers, so it is searched last.
  target_compile_options(rows_client PRIVATE -idirafter${LLAMA_PREFIX}/include)
  target_link_directories(rows_client PRIVATE ${LLAMA_PREFIX}/lib)
  target_link_libraries(rows_client PRIVATE mtmd llama ggml ggml-base)
  return()
endif()

set(BUILD_SHARED_LIBS ON CACHE BOOL "")
set(LLAMA_BUILD_MTMD ON CACHE BOOL "")
foreach(option GGML_NATIVE GGML_OPENMP GGML_CCACHE GGML_METAL GGML_BLAS LLAMA_ALL_WARNINGS)
  set(${option} OFF CACHE BOOL "")
endforeach()
add_subdirectory(${LLAMA_SOURCE} llama EXCLUDE_FROM_ALL SYSTEM)
target_link_libraries(rows_client PRIVATE mtmd llama)
if(NOT MSVC)
  target_compile_options(rows_client PRIVATE -Wno-deprecated-declarations)
  target_compile_options(ggml-cpu PRIVATE -O1)
endif()
# Unoptimised, these files spend much of their time in their headers.
foreach(target llama mtmd)
  foreach(header algorithm array fstream functional map memory set sstream string unordered_map
                 unordered_set vector)
    target_precompile_headers(${target} PRIVATE $<$<COMPILE_LANGUAGE:CXX>:<${header}$<ANGLE-R>>)
  endforeach()
endforeach()
target_precompile_headers(llama PRIVATE ${LLAMA_SOURCE}/src/llama-model.h)
