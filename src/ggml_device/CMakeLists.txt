# The device that any llama.cpp can load. It shares the kernels' objects with the library, but
# links no layer whole, since those bring their own threads and OpenSSL with them.
file(GLOB sources CONFIGURE_DEPENDS *.cpp)
add_library(percepta_ggml_device MODULE ${sources} ../base/buffer.cpp ../base/isa.cpp
            ../base/parallel.cpp ../formats/encoding.cpp ../formats/quantization.cpp
            $<TARGET_OBJECTS:percepta_graph> $<TARGET_OBJECTS:percepta_cpu>)
target_link_libraries(percepta_ggml_device PRIVATE percepta_os fmt::fmt)
set_target_properties(percepta_ggml_device PROPERTIES OUTPUT_NAME ggml-percepta)
if(NOT APPLE AND NOT WIN32)
  if(NOT PERCEPTA_SANITIZE)  # A sanitizer's runtime is in the program.
    target_link_options(percepta_ggml_device PRIVATE LINKER:--no-undefined)
  endif()
  target_link_options(percepta_ggml_device PRIVATE
                      LINKER:--version-script,${CMAKE_CURRENT_SOURCE_DIR}/exports.map)
endif()
install(TARGETS percepta_ggml_device DESTINATION ${CMAKE_INSTALL_LIBDIR})

configure_file(sitecustomize.py ${PROJECT_BINARY_DIR}/percepta-llama/sitecustomize.py COPYONLY)
install(FILES sitecustomize.py DESTINATION ${CMAKE_INSTALL_LIBDIR}/percepta-llama)
