# A libmtmd for llama.cpp's programs that runs Percepta.
find_package(OpenSSL REQUIRED)
include(${CMAKE_CURRENT_SOURCE_DIR}/locate.cmake)
include(${CMAKE_CURRENT_SOURCE_DIR}/interface.cmake)

set(include_dirs ${MTMD_INCLUDE_DIR} ${LLAMA_INCLUDE_DIR} ${LLAMA_GGML_INCLUDE_DIR})
set(exports ${CMAKE_CURRENT_BINARY_DIR}/exports.cpp)
percepta_fit_interface(${exports} "${include_dirs}")

# Programs ask for libmtmd by the major version of their libllama.
set(major 1)
execute_process(COMMAND ${CMAKE_OBJDUMP} -p ${LLAMA_LIBRARY} OUTPUT_VARIABLE headers ERROR_QUIET)
if(headers MATCHES "SONAME +libllama\\.so\\.([0-9]+)")
  set(major ${CMAKE_MATCH_1})
endif()

# In a folder of its own, so that it replaces llama.cpp's only for those who ask.
set(folder ${PROJECT_BINARY_DIR}/mtmd)
file(GLOB stale ${folder}/libmtmd.so.*)
list(REMOVE_ITEM stale ${folder}/libmtmd.so.${major})
file(REMOVE ${folder}/with-percepta ${stale})

file(GLOB sources CONFIGURE_DEPENDS *.cpp)
add_library(percepta_mtmd SHARED ${sources} ${exports})
set_target_properties(percepta_mtmd PROPERTIES OUTPUT_NAME mtmd SOVERSION ${major}
                                               LIBRARY_OUTPUT_DIRECTORY ${folder})
target_compile_definitions(percepta_mtmd PRIVATE LLAMA_SHARED
                           PERCEPTA_MTMD_FILE="$<TARGET_SONAME_FILE_NAME:percepta_mtmd>")
target_compile_options(percepta_mtmd PRIVATE -Wno-deprecated-declarations)
percepta_glue(percepta_mtmd)
target_include_directories(percepta_mtmd PRIVATE ${PROJECT_SOURCE_DIR}/src)
target_include_directories(percepta_mtmd SYSTEM PUBLIC ${include_dirs})
target_link_libraries(percepta_mtmd PRIVATE percepta fmt::fmt OpenSSL::Crypto ${CMAKE_DL_LIBS}
                      ${LLAMA_LIBRARY} ${LLAMA_GGML_LIBRARY} ${LLAMA_GGML_BASE_LIBRARY})
if(NOT APPLE)
  # Our own calls reach our functions even where llama.cpp's libmtmd was loaded first.
  # The packages link to empty stand-ins for llama.cpp's libraries, which must still be named.
  target_link_options(percepta_mtmd PRIVATE LINKER:-Bsymbolic-functions LINKER:--no-as-needed
                      LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/exports.map)
endif()

string(REPLACE "'" "'\\''" quoted_build "${PROJECT_BINARY_DIR}")
configure_file(with-percepta.in ${folder}/with-percepta @ONLY)

# `percepta with` looks for it in this folder.
set(destination ${CMAKE_INSTALL_LIBDIR}/percepta-llama)
set_target_properties(percepta_mtmd PROPERTIES INSTALL_RPATH ${own_folder}/..)
install(TARGETS percepta_mtmd LIBRARY DESTINATION ${destination})
