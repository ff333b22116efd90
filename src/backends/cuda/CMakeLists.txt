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

# Hopper's own instructions are in no other GPU's code, nor in PTX that a later GPU could compile.
file(GLOB kernels CONFIGURE_DEPENDS *.cu)
file(GLOB hopper_kernels CONFIGURE_DEPENDS hopper/*.cu)
add_library(percepta_kernels OBJECT ${kernels})
add_library(percepta_hopper_kernels OBJECT ${hopper_kernels})
set_target_properties(percepta_kernels PROPERTIES CUDA_ARCHITECTURES "${CMAKE_CUDA_ARCHITECTURES}")
set_target_properties(percepta_hopper_kernels PROPERTIES CUDA_ARCHITECTURES 90a-real)
foreach(target percepta_kernels percepta_hopper_kernels)
  set_target_properties(${target} PROPERTIES CUDA_STANDARD 17 CUDA_VISIBILITY_PRESET hidden
                        CUDA_RUNTIME_LIBRARY None COMPILE_OPTIONS --extended-lambda UNITY_BUILD OFF)
  target_include_directories(${target} PRIVATE ${PROJECT_SOURCE_DIR}/src)
  target_sources(percepta_cuda PRIVATE $<TARGET_OBJECTS:${target}>)
endforeach()
# The static runtime only looks for the driver when it is called, and cuBLASLt is opened then too,
# so the library starts where they are missing.
target_link_libraries(percepta_cuda PRIVATE CUDA::cudart_static)
