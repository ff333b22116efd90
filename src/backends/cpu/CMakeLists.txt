find_package(hwy 1.0 REQUIRED)

percepta_layer(cpu backends/cpu percepta_graph)
file(GLOB kernels CONFIGURE_DEPENDS kernels/*.cpp)
# The kernels move floats and pairs of bf16 alike as 32-bit words.
set_source_files_properties(${kernels} PROPERTIES COMPILE_OPTIONS
                            "-fno-strict-aliasing;-ffp-contract=fast;$<$<CONFIG:Release>:-O3>")
if(PERCEPTA_SANITIZE MATCHES address)
  # With a check at each pointer and sum, the unrolled loops take many minutes to compile.
  set_property(SOURCE ${kernels} APPEND PROPERTY COMPILE_OPTIONS
               -fno-sanitize=alignment,array-bounds,null,object-size,pointer-overflow,signed-integer-overflow
               -fno-sanitize-address-use-after-scope -fsanitize-address-outline-instrumentation)
endif()
target_link_libraries(percepta_cpu PRIVATE hwy::hwy)
