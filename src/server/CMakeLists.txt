find_package(OpenSSL 3 REQUIRED)
find_library(MICROHTTPD_LIBRARY microhttpd REQUIRED)
find_path(MICROHTTPD_INCLUDE_DIR microhttpd.h REQUIRED)

percepta_layer(server server percepta_describe Threads::Threads)
percepta_glue(percepta_server)
target_include_directories(percepta_server SYSTEM PRIVATE ${MICROHTTPD_INCLUDE_DIR})
target_link_libraries(percepta_server PRIVATE ${MICROHTTPD_LIBRARY} OpenSSL::Crypto)

set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS openapi.json)
file(READ openapi.json description)
file(CONFIGURE OUTPUT openapi.inc CONTENT "R\"json(@description@)json\"" @ONLY)
target_include_directories(percepta_server PRIVATE ${CMAKE_CURRENT_BINARY_DIR})
