# ggml's own package file demands the development files of each of its back ends. Nothing is
# cached, so that another PERCEPTA_GGML takes effect.
find_path(GGML_INCLUDE_DIR ggml-backend.h HINTS ${PERCEPTA_GGML}/include NO_CACHE REQUIRED)
find_library(GGML_LIBRARY ggml HINTS ${PERCEPTA_GGML}/lib NO_CACHE REQUIRED)
find_library(GGML_BASE_LIBRARY ggml-base HINTS ${PERCEPTA_GGML}/lib NO_CACHE REQUIRED)
percepta_layer(ggml backends/ggml percepta_graph)

# A prefix such as conda's also holds copies of our own dependencies, so it is searched last.
get_filename_component(folder ${GGML_LIBRARY} DIRECTORY)
set(folders ${CMAKE_CXX_IMPLICIT_LINK_DIRECTORIES} ${folder})
list(JOIN folders : folders)
add_library(ggml_headers INTERFACE)
target_compile_options(ggml_headers INTERFACE -idirafter${GGML_INCLUDE_DIR} -Wno-deprecated-declarations)
target_link_libraries(percepta_ggml PRIVATE ggml_headers)
target_link_libraries(percepta_ggml PRIVATE -Wl,${GGML_LIBRARY},${GGML_BASE_LIBRARY},-rpath,${folders})
