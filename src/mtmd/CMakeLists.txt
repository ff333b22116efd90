# A libmtmd for llama.cpp's programs that runs Percepta.
find_package(OpenSSL REQUIRED)
set(places HINTS ${PERCEPTA_LLAMA} NO_DEFAULT_PATH REQUIRED)
find_path(MTMD_INCLUDE_DIR mtmd.h ${places} PATH_SUFFIXES tools/mtmd include)
find_path(LLAMA_INCLUDE_DIR llama.h ${places} PATH_SUFFIXES include)
find_path(LLAMA_GGML_INCLUDE_DIR ggml.h ${places} PATH_SUFFIXES ggml/include include)

# The interface changes often, and in ways that a compiler would let pass.
function(require_header name wanted)
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${MTMD_INCLUDE_DIR}/${name})
  file(READ ${MTMD_INCLUDE_DIR}/${name} text)
  string(SHA256 found "${text}")
  if(NOT found STREQUAL wanted)
    message(FATAL_ERROR "${MTMD_INCLUDE_DIR}/${name} is of another llama.cpp than the one supported. "
                        "Use the version inside llama-cpp-python 0.3.36.")
  endif()
endfunction()
require_header(mtmd.h b0f1ba884e8688980789f0547147d2b7330d65772ebac8f36c0dbb8ece7cf7d0)
require_header(mtmd-helper.h 893b42990d4b386b8c52d8078499f5615c2d7b0c92d0c30501816d65cab8db6c)

find_library(LLAMA_LIBRARY llama ${places} PATH_SUFFIXES build/bin lib lib64)
get_filename_component(llama_folder ${LLAMA_LIBRARY} DIRECTORY)
find_library(LLAMA_GGML_LIBRARY ggml HINTS ${llama_folder} NO_DEFAULT_PATH REQUIRED)

file(GLOB sources CONFIGURE_DEPENDS *.cpp)
add_library(percepta_mtmd SHARED ${sources})
target_compile_definitions(percepta_mtmd PRIVATE LLAMA_SHARED)
target_include_directories(percepta_mtmd PRIVATE ${PROJECT_SOURCE_DIR}/src)
target_include_directories(percepta_mtmd SYSTEM PUBLIC ${MTMD_INCLUDE_DIR} ${LLAMA_INCLUDE_DIR}
                                                       ${LLAMA_GGML_INCLUDE_DIR})
target_link_libraries(percepta_mtmd PRIVATE percepta fmt::fmt OpenSSL::Crypto ${LLAMA_LIBRARY}
                                            ${LLAMA_GGML_LIBRARY})
# In a folder of its own, so that it replaces llama.cpp's only for those who ask.
set_target_properties(percepta_mtmd PROPERTIES OUTPUT_NAME mtmd SOVERSION 0
                                               LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/mtmd)
