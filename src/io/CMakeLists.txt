# Each part of this layer has a stand-in, for a build without its library.
add_library(percepta_io STATIC)
target_link_libraries(percepta_io PUBLIC percepta_media)

if(PERCEPTA_IO)
  find_package(PkgConfig REQUIRED)
  pkg_check_modules(VIPS REQUIRED IMPORTED_TARGET vips-cpp>=8.14)
  pkg_check_modules(PICTURES REQUIRED IMPORTED_TARGET lcms2 libheif libraw_r)
  # LibRaw links GCC's OpenMP itself, and its flag for that would make Clang ask for LLVM's too.
  list(REMOVE_ITEM PICTURES_LDFLAGS_OTHER -fopenmp)
  set_property(TARGET PkgConfig::PICTURES PROPERTY INTERFACE_LINK_OPTIONS ${PICTURES_LDFLAGS_OTHER})
  target_sources(percepta_io PRIVATE animation.cpp children.cpp colour.cpp document.cpp heif.cpp
                                     isolated.cpp matrix_shaper.cpp picture.cpp picture_failure.cpp
                                     picture_samples.cpp raw.cpp tags.cpp tone_mapping.cpp vips.cpp
                                     vips_picture.cpp)
  if(PERCEPTA_PDFIUM)
    target_sources(percepta_io PRIVATE pdf_pdfium.cpp)
    target_link_libraries(percepta_io PRIVATE ${PERCEPTA_PDFIUM})
  else()
    target_sources(percepta_io PRIVATE pdf_vips.cpp)
  endif()
  if(PERCEPTA_FFMPEG)
    target_sources(percepta_io PRIVATE bmp.cpp)
  else()
    target_sources(percepta_io PRIVATE absent/bmp.cpp)
  endif()
  target_link_libraries(percepta_io PRIVATE PkgConfig::VIPS PkgConfig::PICTURES)
else()
  target_sources(percepta_io PRIVATE absent/vips.cpp)
endif()

if(PERCEPTA_IO AND PERCEPTA_FFMPEG)
  pkg_check_modules(FFMPEG REQUIRED IMPORTED_TARGET
                    libavformat>=59.27 libavcodec libavutil libswresample libswscale)
  target_sources(percepta_io PRIVATE ffmpeg.cpp mixer.cpp sound.cpp sound_decoder.cpp video.cpp
                                     video_decoder.cpp video_index.cpp video_pixels.cpp
                                     video_track.cpp)
  target_link_libraries(percepta_io PRIVATE PkgConfig::FFMPEG)
else()
  target_sources(percepta_io PRIVATE absent/ffmpeg.cpp)
endif()

if(PERCEPTA_IO AND PERCEPTA_HUB)
  find_package(CURL 7.85 REQUIRED)
  target_sources(percepta_io PRIVATE http.cpp hub.cpp hub_client.cpp hub_settings.cpp)
  target_link_libraries(percepta_io PRIVATE CURL::libcurl)
  set_property(SOURCE http.cpp PROPERTY COMPILE_DEFINITIONS PERCEPTA_VERSION="${PROJECT_VERSION}")
else()
  target_sources(percepta_io PRIVATE absent/hub.cpp)
endif()
