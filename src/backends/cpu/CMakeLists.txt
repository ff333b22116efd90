find_package(hwy 1.0 REQUIRED)

percepta_layer(cpu backends/cpu percepta_graph)
file(GLOB kernels CONFIGURE_DEPENDS kernels/*.cpp)
# The kernels move floats and pairs of bf16 alike as 32-bit words.
set_source_files_properties(${kernels} PROPERTIES COMPILE_OPTIONS
                            "-fno-strict-aliasing;-ffp-contract=fast")
if(PERCEPTA_SANITIZE MATCHES address)
  # With a check at each pointer and sum, the unrolled loops take many minutes to compile.
  set_property(SOURCE ${kernels} APPEND PROPERTY COMPILE_OPTIONS
               -fno-sanitize=alignment,array-bounds,null,object-size,pointer-overflow,signed-integer-overflow
               -fno-sanitize-address-use-after-scope -fsanitize-address-outline-instrumentation)
endif()
target_link_libraries(percepta_cpu PRIVATE hwy::hwy OpenMP::OpenMP_CXX)

if(PERCEPTA_ONEDNN)
  if(NOT PERCEPTA_ONEDNN STREQUAL AUTO)
    set(need REQUIRED)
  endif()
  # oneDNN's own package file demands OpenCL's development files on Debian.
  find_library(DNNL_LIBRARY dnnl ${need})
  find_path(DNNL_INCLUDE_DIR oneapi/dnnl/dnnl.hpp ${need})
endif()
if(PERCEPTA_ONEDNN AND DNNL_LIBRARY AND DNNL_INCLUDE_DIR)
  set_property(SOURCE cpu.cpp APPEND PROPERTY COMPILE_DEFINITIONS PERCEPTA_HAS_ONEDNN)
  target_include_directories(percepta_cpu SYSTEM PRIVATE ${DNNL_INCLUDE_DIR})
  target_link_libraries(percepta_cpu PRIVATE ${DNNL_LIBRARY})
else()
  set_property(SOURCE onednn_gemm.cpp PROPERTY HEADER_FILE_ONLY ON)
endif()
