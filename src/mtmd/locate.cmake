# Finds the headers and libraries of the llama.cpp that PERCEPTA_LLAMA names: a build folder, a
# source tree that was built in its build/, an install prefix, or a Python with llama-cpp-python.
set(places ${PERCEPTA_LLAMA})
if(EXISTS ${PERCEPTA_LLAMA}/CMakeCache.txt)
  load_cache(${PERCEPTA_LLAMA} READ_WITH_PREFIX their_ llama.cpp_SOURCE_DIR)
  list(APPEND places ${their_llama.cpp_SOURCE_DIR})
elseif(EXISTS ${PERCEPTA_LLAMA} AND NOT IS_DIRECTORY ${PERCEPTA_LLAMA})
  execute_process(
    COMMAND ${PERCEPTA_LLAMA} -c
            "from importlib.util import find_spec; print(*find_spec('llama_cpp').submodule_search_locations)"
    OUTPUT_VARIABLE package OUTPUT_STRIP_TRAILING_WHITESPACE ERROR_QUIET)
  if(NOT IS_DIRECTORY "${package}")
    message(FATAL_ERROR "${PERCEPTA_LLAMA} is no Python that has llama-cpp-python. Install that "
                        "there, or name llama.cpp's build folder.")
  endif()
  cmake_path(GET package PARENT_PATH site_packages)
  set(places ${package} ${site_packages})  # Its headers are beside the package.
endif()

# A path that was given or found for another llama.cpp is forgotten, unless it is given again.
function(percepta_find kind variable name places)
  set(help "For ${PERCEPTA_LLAMA}, from ${places}")
  get_property(earlier_help CACHE ${variable} PROPERTY HELPSTRING)
  if(NOT earlier_help STREQUAL help AND NOT earlier_help MATCHES "specified on the command line")
    unset(${variable} CACHE)
  endif()
  if(kind STREQUAL "path" AND NOT EXISTS "${${variable}}/${name}")
    unset(${variable} CACHE)
  endif()
  cmake_language(CALL find_${kind} ${variable} ${name} HINTS ${places} PATH_SUFFIXES ${ARGN}
                 NO_DEFAULT_PATH)
  if(NOT ${variable})
    message(FATAL_ERROR "There is no ${name} for the llama.cpp at ${PERCEPTA_LLAMA}. Name a build "
                        "folder that was built with -DBUILD_SHARED_LIBS=ON, an install prefix, or a "
                        "Python that has llama-cpp-python; or give -D${variable}=PATH. To build no "
                        "libmtmd, give an empty -DPERCEPTA_LLAMA=.")
  endif()
  set_property(CACHE ${variable} PROPERTY HELPSTRING "${help}")
endfunction()

set(library ${CMAKE_SHARED_LIBRARY_SUFFIX})
percepta_find(path MTMD_INCLUDE_DIR mtmd.h "${places}" tools/mtmd include)
percepta_find(path LLAMA_INCLUDE_DIR llama.h "${places}" include)
percepta_find(path LLAMA_GGML_INCLUDE_DIR ggml.h "${places}" ggml/include include)
percepta_find(library LLAMA_LIBRARY libllama${library} "${places}" build/bin bin lib lib64)
cmake_path(GET LLAMA_LIBRARY PARENT_PATH llama_folder)
percepta_find(library LLAMA_GGML_LIBRARY libggml${library} "${llama_folder}" .)
percepta_find(library LLAMA_GGML_BASE_LIBRARY libggml-base${library} "${llama_folder}" .)
