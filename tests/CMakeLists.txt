find_package(GTest REQUIRED)

function(percepta_test_options target)
  target_include_directories(${target} PRIVATE ${PROJECT_SOURCE_DIR}/tests)
  target_compile_definitions(${target} PRIVATE FIXTURES="${PROJECT_SOURCE_DIR}/tests/fixtures")
  target_compile_options(${target} PRIVATE -O0)  # Tests spend their time in the library.
endfunction()

function(percepta_test name)
  file(GLOB sources CONFIGURE_DEPENDS ${name}/*.cpp)
  add_executable(test_${name} ${sources})
  target_link_libraries(test_${name} PRIVATE GTest::gmock GTest::gtest_main ${ARGN})
  percepta_test_options(test_${name})
endfunction()

percepta_test(unit percepta_frontends)
add_test(NAME unit COMMAND test_unit)
percepta_test(api percepta)
add_test(NAME api COMMAND test_api --gtest_filter=-Encoding.Every*:Batches.RowsDoNot*)
add_test(NAME api.batches COMMAND test_api --gtest_filter=Batches.RowsDoNot*)
set_tests_properties(api.batches PROPERTIES LABELS exhaustive)
add_test(NAME api.devices COMMAND test_api --gtest_filter=Encoding.Every*)
percepta_test(memory percepta)
add_test(NAME memory COMMAND test_memory)

percepta_test(ops percepta_runtime)
target_compile_options(test_ops PRIVATE -O1)  # The op suite makes and compares large matrices.

# A test of a device that is not there is skipped, unless PERCEPTA_TEST_REQUIRE names the device.
function(percepta_device_test name environment)
  add_test(NAME ${name} COMMAND ${ARGN})
  set_tests_properties(${name} PROPERTIES ENVIRONMENT "${environment}"
                       SKIP_REGULAR_EXPRESSION "is absent, and not required")
endfunction()

if(PERCEPTA_GGML)
  add_library(with_ggml_device INTERFACE)
  target_link_libraries(with_ggml_device INTERFACE percepta_ggml ggml_headers)
  target_compile_definitions(with_ggml_device INTERFACE
                             PERCEPTA_GGML_DEVICE="$<TARGET_FILE:percepta_ggml_device>")
  add_dependencies(with_ggml_device percepta_ggml_device)
  target_sources(test_ops PRIVATE ggml_device/under_op_suite.cpp)
  target_link_libraries(test_ops PRIVATE with_ggml_device)
  add_executable(test_ggml_device ggml_device/graphs_test.cpp)
  target_link_libraries(test_ggml_device PRIVATE with_ggml_device GTest::gtest_main)
  percepta_test_options(test_ggml_device)
  add_test(NAME ggml-device COMMAND test_ggml_device)
  foreach(device ggml-cpu ggml-device-cpu vulkan metal cann)
    percepta_device_test(ops.${device} PERCEPTA_TEST_DEVICE=${device} test_ops)
  endforeach()
endif()
if(PERCEPTA_CUDA)
  # The kernels for mma run on every GPU. In emulation, the second has wgmma too.
  set(with_mma PERCEPTA_TEST_DEVICE=cuda PERCEPTA_CUDA_WGMMA=off)
  percepta_device_test(ops.cuda "${with_mma};PERCEPTA_CUDA_FUSION=off" test_ops)
  percepta_device_test(ops.cuda.fused "${with_mma};PERCEPTA_CUDA_FUSION=on"
                       test_ops --gtest_filter=*/bf16:-*Attention*:*Segment*:*Positions*:*Scores*)
  percepta_device_test(ops.cuda.default
                       PERCEPTA_TEST_DEVICE=cuda$<$<BOOL:${PERCEPTA_CUDA_EMULATED}>::1>
                       test_ops --gtest_filter=*/bf16)
  percepta_test(cuda percepta)
  percepta_device_test(cuda.buffers "" test_cuda)
  add_subdirectory(cuda_emulation)
  if(NOT PERCEPTA_CUDA_EMULATED)
    target_link_libraries(test_cuda PRIVATE CUDA::cudart_static)
  endif()
endif()
if(PERCEPTA_CPU)
  # The suite skips an instruction set that the CPU lacks.
  foreach(isa generic avx2 avx2-vnni avx512 avx512-vnni avx512-bf16 avx512-zen amx neon neon-dotprod
              neon-i8mm)
    add_test(NAME ops.${isa} COMMAND test_ops)
    set_tests_properties(ops.${isa} PROPERTIES ENVIRONMENT PERCEPTA_ISA=${isa}
                                               SKIP_REGULAR_EXPRESSION "this CPU has only")
  endforeach()
endif()

add_executable(probe probe/probe.cpp)
target_link_libraries(probe PRIVATE percepta_frontends)
percepta_glue(probe)

# trace_tasks replaces percepta::detail::run_tasks, whose symbol on 64-bit Linux is below.
set(run_tasks _ZN8percepta6detail9run_tasksEilPFvPKvliES2_)
add_executable(trace_tasks EXCLUDE_FROM_ALL ../bench/trace_tasks.cpp)
target_link_libraries(trace_tasks PRIVATE percepta_frontends)
target_link_options(trace_tasks PRIVATE LINKER:--wrap=${run_tasks})
target_compile_definitions(trace_tasks PRIVATE RUN_TASKS="${run_tasks}")

add_library(failing_writes MODULE faults/failing_writes.c)
target_compile_definitions(failing_writes PRIVATE _GNU_SOURCE)
target_compile_options(failing_writes PRIVATE -U_FORTIFY_SOURCE)
target_link_libraries(failing_writes PRIVATE ${CMAKE_DL_LIBS})

# The stand-ins for a build without some libraries must define what the layers declare.
file(GLOB stand_ins CONFIGURE_DEPENDS ../src/*/absent/*.cpp ../src/*/*/absent/*.cpp)
add_library(stand_ins OBJECT ${stand_ins})
target_link_libraries(stand_ins PRIVATE percepta_base nlohmann_json::nlohmann_json)
set_target_properties(stand_ins PROPERTIES UNITY_BUILD OFF)
target_include_directories(stand_ins PRIVATE ../include)
target_compile_options(stand_ins PRIVATE -O0 -Werror=missing-declarations)

# These are built elsewhere. They are named here so that the linter learns their flags.
add_library(built_elsewhere OBJECT EXCLUDE_FROM_ALL ../examples/encode.c ../examples/prompt.cpp
                                                    ../src/io/pdf_pdfium.cpp)
target_link_libraries(built_elsewhere PRIVATE percepta percepta_base)
set_target_properties(built_elsewhere PROPERTIES UNITY_BUILD OFF)
if(CMAKE_SYSTEM_PROCESSOR STREQUAL x86_64)
  target_sources(built_elsewhere PRIVATE ../bench/avx2_only.c)
  set_source_files_properties(../bench/avx2_only.c PROPERTIES COMPILE_DEFINITIONS _GNU_SOURCE)
endif()
if(PERCEPTA_LLAMA)
  target_sources(built_elsewhere PRIVATE ../bench/llama/time_llama.cpp llama/rows_client.cpp)
  target_link_libraries(built_elsewhere PRIVATE percepta_mtmd)

  add_executable(parallel_client integration/parallel_client.cpp)
  target_link_libraries(parallel_client PRIVATE percepta_mtmd ${LLAMA_LIBRARY} Threads::Threads)
  set_target_properties(parallel_client PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/mtmd)
  percepta_test_options(parallel_client)
endif()
