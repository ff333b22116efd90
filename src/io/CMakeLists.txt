if(NOT PERCEPTA_IO)
  percepta_layer(io io/absent percepta_media)
  return()
endif()

find_package(CURL 7.85 REQUIRED)
find_package(PkgConfig REQUIRED)
pkg_check_modules(VIPS REQUIRED IMPORTED_TARGET vips-cpp>=8.14)
pkg_check_modules(FFMPEG REQUIRED IMPORTED_TARGET
                  libavformat>=59.27 libavcodec libavutil libswresample libswscale)

file(GLOB sources CONFIGURE_DEPENDS *.cpp)
add_library(percepta_io STATIC ${sources})
target_link_libraries(percepta_io PUBLIC percepta_media
                                  PRIVATE CURL::libcurl PkgConfig::VIPS PkgConfig::FFMPEG)
target_compile_definitions(percepta_io PRIVATE PERCEPTA_VERSION="${PROJECT_VERSION}")
