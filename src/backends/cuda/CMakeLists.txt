percepta_layer(cuda backends/cuda percepta_graph)
target_link_libraries(percepta_cuda PRIVATE ${CMAKE_DL_LIBS})
target_compile_definitions(percepta_cuda PRIVATE PERCEPTA_CUDA_LIBRARIES="${CUDAToolkit_LIBRARY_DIR}")
if(PERCEPTA_CUDA_EMULATED)
  return()  # tests/cuda_emulation supplies the kernels and the runtime.
endif()

target_compile_definitions(percepta_cuda PRIVATE
                           PERCEPTA_CUBLAS_FILE="libcublasLt.so.${CUDAToolkit_VERSION_MAJOR}")
if(NOT DEFINED CMAKE_CUDA_ARCHITECTURES)
  set(CMAKE_CUDA_ARCHITECTURES 80-real 90)  # Later GPUs compile the last one's PTX.
endif()
set(CMAKE_CUDA_COMPILER ${CUDAToolkit_NVCC_EXECUTABLE} CACHE FILEPATH "")
enable_language(CUDA)

file(GLOB kernels CONFIGURE_DEPENDS *.cu)
target_sources(percepta_cuda PRIVATE ${kernels})
set_target_properties(percepta_cuda PROPERTIES CUDA_STANDARD 17 CUDA_VISIBILITY_PRESET hidden
                      CUDA_ARCHITECTURES "${CMAKE_CUDA_ARCHITECTURES}" CUDA_RUNTIME_LIBRARY None)
get_target_property(common_options percepta_cuda COMPILE_OPTIONS)
set_property(TARGET percepta_cuda PROPERTY COMPILE_OPTIONS "")
target_compile_options(percepta_cuda PRIVATE $<$<COMPILE_LANGUAGE:CUDA>:--extended-lambda>
                                             "$<$<COMPILE_LANGUAGE:CXX>:${common_options}>")
# The static runtime only looks for the driver when it is called, and cuBLASLt is opened then too,
# so the library starts where they are missing.
target_link_libraries(percepta_cuda PRIVATE CUDA::cudart_static)
