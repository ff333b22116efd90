# The core's libraries can all be used as headers alone, so this machine's serve for another system.
# They are linked into one folder, since the rest of theirs must stay out of sight.
set(HEADERS_FROM /usr/include CACHE PATH "")
set(headers ${CMAKE_BINARY_DIR}/headers)
file(MAKE_DIRECTORY ${headers})
foreach(library fmt hwy kissfft nlohmann xxhash.h)
  file(CREATE_LINK ${HEADERS_FROM}/${library} ${headers}/${library} SYMBOLIC)
endforeach()
set(KISSFFT_INCLUDE_DIR ${headers} CACHE PATH "")
set(XXHASH_INCLUDE_DIR ${headers} CACHE PATH "")

foreach(target fmt::fmt hwy::hwy nlohmann_json::nlohmann_json)
  add_library(${target} INTERFACE IMPORTED)
  target_include_directories(${target} INTERFACE ${headers})
  string(REGEX REPLACE "::.*" "" package ${target})
  file(WRITE ${CMAKE_FIND_PACKAGE_REDIRECTS_DIR}/${package}-config.cmake "")
  file(WRITE ${CMAKE_FIND_PACKAGE_REDIRECTS_DIR}/${package}-config-version.cmake
       "set(PACKAGE_VERSION_COMPATIBLE TRUE)")
endforeach()
target_compile_definitions(fmt::fmt INTERFACE FMT_HEADER_ONLY)
