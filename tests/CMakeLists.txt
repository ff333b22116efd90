find_package(GTest REQUIRED)

function(percepta_test name)
  file(GLOB sources CONFIGURE_DEPENDS ${name}/*.cpp)
  add_executable(test_${name} ${sources})
  target_link_libraries(test_${name} PRIVATE GTest::gmock GTest::gtest_main ${ARGN})
  target_compile_definitions(test_${name} PRIVATE FIXTURES="${CMAKE_CURRENT_SOURCE_DIR}/fixtures")
  target_compile_options(test_${name} PRIVATE -O1)  # They compile in half the time.
endfunction()

percepta_test(unit percepta_runtime)
add_test(NAME unit COMMAND test_unit)
percepta_test(api percepta)
add_test(NAME api COMMAND test_api)
percepta_test(memory percepta)
add_test(NAME memory COMMAND test_memory)

percepta_test(ops percepta_runtime)
if(PERCEPTA_GGML)
  list(APPEND devices ggml-cpu vulkan metal cann)
endif()
if(PERCEPTA_CUDA)
  list(APPEND devices cuda)
endif()
foreach(device ${devices})
  add_test(NAME ops.${device} COMMAND test_ops)
  set_tests_properties(ops.${device} PROPERTIES ENVIRONMENT PERCEPTA_TEST_DEVICE=${device}
                       SKIP_REGULAR_EXPRESSION "there is no device")
endforeach()
if(PERCEPTA_CPU)
  # The suite skips an instruction set that the CPU lacks.
  foreach(isa generic avx2 avx512 avx512-bf16 amx neon)
    foreach(products tiles onednn)
      add_test(NAME ops.${isa}.${products} COMMAND test_ops)
      set_tests_properties(ops.${isa}.${products} PROPERTIES
                           ENVIRONMENT "PERCEPTA_ISA=${isa};PERCEPTA_PRODUCTS=${products}"
                           SKIP_REGULAR_EXPRESSION "this CPU has only")
    endforeach()
  endforeach()
endif()

add_executable(probe probe/probe.cpp)
target_link_libraries(probe PRIVATE percepta_runtime percepta_io)

# These are built elsewhere. They are named here so that the linter learns their flags.
add_library(built_elsewhere OBJECT EXCLUDE_FROM_ALL ../examples/encode.c ../examples/prompt.cpp)
target_link_libraries(built_elsewhere PRIVATE percepta)
if(PERCEPTA_LLAMA)
  target_sources(built_elsewhere PRIVATE ../bench/llama/time_llama.cpp)
  target_link_libraries(built_elsewhere PRIVATE percepta_mtmd)
endif()
