find_package(OpenSSL 3 REQUIRED)
find_package(CURL 7.85 REQUIRED)
find_package(ZLIB REQUIRED)
find_library(MICROHTTPD_LIBRARY microhttpd REQUIRED)
find_path(MICROHTTPD_INCLUDE_DIR microhttpd.h REQUIRED)

percepta_layer(server server percepta_describe Threads::Threads)
percepta_glue(percepta_server)
target_include_directories(percepta_server SYSTEM PRIVATE ${MICROHTTPD_INCLUDE_DIR})
target_link_libraries(percepta_server PRIVATE ${MICROHTTPD_LIBRARY} CURL::libcurl OpenSSL::Crypto ZLIB::ZLIB)

# Each of these files is compiled in as a string.
foreach(file openapi.json page/index.html page/page.js page/page.css)
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${file})
  file(READ ${file} content)
  cmake_path(GET file FILENAME name)
  file(CONFIGURE OUTPUT ${name}.inc CONTENT "R\"file(@content@)file\"" @ONLY)
endforeach()
target_include_directories(percepta_server PRIVATE ${CMAKE_CURRENT_BINARY_DIR})
