# Stands in for the CUDA runtime and for cuBLASLt.
find_package(Boost CONFIG COMPONENTS context)
if(NOT TARGET Boost::context AND NOT PERCEPTA_CUDA_EMULATED)
  return()
endif()
add_library(cuda_emulator SHARED EXCLUDE_FROM_ALL
            allocations.cpp cublas.cpp runtime.cpp threads.cpp tma.cpp)
set_target_properties(cuda_emulator PROPERTIES
                      LIBRARY_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR}
                      CXX_VISIBILITY_PRESET default)
target_include_directories(cuda_emulator PRIVATE ${PROJECT_SOURCE_DIR}/src
                                         INTERFACE ${CMAKE_CURRENT_SOURCE_DIR})
target_include_directories(cuda_emulator SYSTEM PUBLIC ${CUDAToolkit_INCLUDE_DIRS})
target_link_libraries(cuda_emulator PRIVATE Boost::context)
# So that the real libraries, which PyTorch may load beside it, do not take its calls.
target_link_options(cuda_emulator PRIVATE LINKER:--default-symver)

add_executable(test_cuda_emulated calls_test.cpp)
target_link_libraries(test_cuda_emulated PRIVATE percepta cuda_emulator GTest::gmock GTest::gtest_main)
percepta_test_options(test_cuda_emulated)
set_target_properties(test_cuda_emulated PROPERTIES EXCLUDE_FROM_ALL ON)

if(PERCEPTA_CUDA_EMULATED)
  # The cache of rows needs PERCEPTA_IO.
  add_test(NAME cuda.calls COMMAND test_cuda_emulated --gtest_filter=$<IF:$<BOOL:${PERCEPTA_IO}>,*,-*Cached*>)
  add_dependencies(test_cuda test_cuda_emulated)
  target_link_libraries(test_cuda PRIVATE cuda_emulator)
  file(GLOB_RECURSE kernels CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/src/backends/cuda/*.cu)
  set_source_files_properties(${kernels} TARGET_DIRECTORY percepta_cuda PROPERTIES LANGUAGE CXX
                              COMPILE_OPTIONS "-O2;-fno-strict-aliasing;-Wno-unknown-pragmas"
                              SKIP_UNITY_BUILD_INCLUSION ON)
  target_sources(percepta_cuda PRIVATE ${kernels})
  target_include_directories(percepta_cuda BEFORE PRIVATE include)
  target_link_libraries(percepta_cuda PRIVATE cuda_emulator)
  target_compile_definitions(percepta_cuda PRIVATE PERCEPTA_CUBLAS_FILE="$<TARGET_FILE_NAME:cuda_emulator>")
  install(CODE "message(FATAL_ERROR \"This build only emulates CUDA, and is for tests alone.\")")
endif()
