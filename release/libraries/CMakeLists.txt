# The libraries that the packages cannot take from conda-forge, whose builds of them draw in code
# under the GPL, or need a newer C++ runtime than manylinux allows. Each is its makers' source,
# unchanged, with only the parts that Percepta calls. A release offers these sources, as the LGPL
# demands.
cmake_minimum_required(VERSION 3.28)
project(PerceptaLibraries LANGUAGES NONE)
include(from_source.cmake)

from_source(fmt 11.1.1 LICENCE MIT NOTICES LICENSE
  POOL f/fmtlib/fmtlib_11.1.1+ds1.orig.tar.xz
  SHA1 b5f4805fb43a4230c29243c80bfe6d15af91d4c8
  SHA256 7d8550c9c5fdc4d03d50b55e0697176a19d3f34a3070580fb54e282da1aca555
  OPTIONS FMT_DOC=OFF FMT_TEST=OFF)

from_source(highway 1.3.0 LICENCE "Apache-2.0 OR BSD-3-Clause" NOTICES LICENSE LICENSE-BSD3
  POOL h/highway/highway_1.3.0.orig.tar.gz
  SHA1 90f973e0d573a8ac0548420140cdd182097d6993
  SHA256 07b3c1ba2c1096878a85a31a5b9b3757427af963b1141ca904db2f9f4afe0bc2
  OPTIONS HWY_ENABLE_CONTRIB=OFF HWY_ENABLE_EXAMPLES=OFF HWY_ENABLE_TESTS=OFF)

from_source(kissfft 131.1.0 LICENCE BSD-3-Clause NOTICES COPYING LICENSES/BSD-3-Clause
  POOL k/kissfft/kissfft_131.1.0.orig.tar.gz
  SHA1 e313f318ed7bf1b2d4226f3ce4434788896fb089
  SHA256 76c1aac87ddb7258f34b08a13f0eebf9e53afa299857568346aa5c82bcafaf1a
  WITH CONFIGURE_COMMAND true BUILD_COMMAND true
       INSTALL_COMMAND install -D <SOURCE_DIR>/kissfft.hh ${prefix}/include/kissfft/kissfft.hh)

# Images.

# conda-forge's GLib would draw in GNU libiconv, whose work glibc does for this build.
from_source(GLib 2.88.0 LICENCE LGPL-2.1-or-later NOTICES LICENSES/LGPL-2.1-or-later.txt
  POOL g/glib2.0/glib2.0_2.88.0.orig.tar.xz
  SHA1 ade19b85abf1eb8f392b287523b1d80f8e6d5202
  SHA256 3546251ccbb3744d4bc4eb48354540e1f6200846572bab68e3a2b7b2b64dfd07
  WITH CONFIGURE_COMMAND meson setup --reconfigure <SOURCE_DIR> --prefix=${prefix} --libdir=lib
         --buildtype=plain --default-library=static --auto-features=disabled --wrap-mode=nodownload
         -Dtests=false -Dglib_debug=disabled
       BUILD_COMMAND ninja INSTALL_COMMAND ninja install)

# The packages hold conda-forge's build of libexif. This entry only fetches its source.
from_source(libexif 0.6.26 LICENCE LGPL-2.1-only NOTICES COPYING
  POOL libe/libexif/libexif_0.6.26.orig.tar.gz
  SHA1 88ccec22f341a9930d8e6cedd8c55240b5cecbc0
  SHA256 c759d7f2a3977dc1ab693b410745fd525ff1d9c4efdaa24b4ab4b013e4c9b84a
  WITH CONFIGURE_COMMAND true BUILD_COMMAND true INSTALL_COMMAND true)

from_source(libde265 1.1.3 LICENCE LGPL-3.0-or-later NOTICES COPYING
  POOL libd/libde265/libde265_1.1.3.orig.tar.gz
  SHA1 ee1d23c070353be5cae736139f116a3f8ba52821
  SHA256 554228bd17788c99a7e63b37ab5634722190e6e2bf60c1dcb01cef328e133905
  OPTIONS ENABLE_DECODER=OFF ENABLE_SDL=OFF)

from_source(libheif 1.23.6 LICENCE LGPL-3.0-or-later NOTICES COPYING
  POOL libh/libheif/libheif_1.23.6.orig.tar.gz
  SHA1 092204a0715469ee0f84134c9db3e86375dec587
  SHA256 4484346dc5995319dbc11e3a1c35d0a2ec46511ce370900869337fd2c7033125
  OPTIONS WITH_LIBDE265=ON WITH_DAV1D=ON WITH_DAV1D_PLUGIN=OFF ENABLE_PLUGIN_LOADING=OFF
          WITH_X264=OFF WITH_X265=OFF WITH_OpenH264_DECODER=OFF WITH_AOM_DECODER=OFF
          WITH_AOM_ENCODER=OFF WITH_LIBSHARPYUV=OFF WITH_EXAMPLES=OFF WITH_GDK_PIXBUF=OFF
          BUILD_DOCUMENTATION=OFF CMAKE_CXX_FLAGS_RELEASE=-O2
  WITH DEPENDS libde265)

from_source(libjxl 0.11.2 LICENCE BSD-3-Clause NOTICES LICENSE PATENTS
  POOL j/jpeg-xl/jpeg-xl_0.11.2.orig.tar.gz
  SHA1 2acaf75909eea67cc7d861a9a918733d5f630db8
  SHA256 ab38928f7f6248e2a98cc184956021acb927b16a0dee71b4d260dc040a4320ea
  OPTIONS JPEGXL_FORCE_SYSTEM_BROTLI=ON JPEGXL_FORCE_SYSTEM_HWY=ON JPEGXL_FORCE_SYSTEM_LCMS2=ON
          JPEGXL_ENABLE_BENCHMARK=OFF JPEGXL_ENABLE_DOXYGEN=OFF JPEGXL_ENABLE_EXAMPLES=OFF
          JPEGXL_ENABLE_JNI=OFF JPEGXL_ENABLE_JPEGLI=OFF JPEGXL_ENABLE_MANPAGES=OFF
          JPEGXL_ENABLE_OPENEXR=OFF JPEGXL_ENABLE_SJPEG=OFF JPEGXL_ENABLE_SKCMS=OFF
          JPEGXL_ENABLE_TOOLS=OFF JPEGXL_ENABLE_TRANSCODE_JPEG=OFF
  WITH DEPENDS highway)

from_source(libtiff 4.7.2 LICENCE libtiff NOTICES LICENSE.md
  POOL t/tiff/tiff_4.7.2.orig.tar.bz2
  SHA1 9f8282e8c7a411d6b9acb0b9e24c453ae157b522
  SHA256 c5086d8f7c5ba51ca98241f24a8bd1cb66218c399077aeccbf6a236cf3152acc
  OPTIONS tiff-tools=OFF tiff-tests=OFF tiff-contrib=OFF tiff-docs=OFF tiff-cxx=OFF jbig=OFF lerc=OFF)

# LibRaw's plain makefile installs no file for pkg-config.
file(CONFIGURE OUTPUT ${prefix}/lib/pkgconfig/libraw_r.pc CONTENT [[
Name: libraw_r
Description: Cameras' raw files
Version: 0.21.4
Requires: zlib libjpeg
Libs: -L${prefix}/lib -lraw_r
Cflags: -I${prefix}/include
]])
from_source(LibRaw 0.21.4 LICENCE LGPL-2.1-only NOTICES COPYRIGHT LICENSE.LGPL
  POOL libr/libraw/libraw_0.21.4.orig.tar.gz
  SHA1 aa603d4d4a2e7817db415580ca585d9ce3e08de6
  SHA256 8baeb5253c746441fadad62e9c5c43ff4e414e41b0c45d6dcabccb542b2dff4b
  WITH BUILD_IN_SOURCE ON CONFIGURE_COMMAND true
       BUILD_COMMAND ${make} -f Makefile.dist lib/libraw_r.a CXX=$ENV{CXX}
         "CFLAGS=$ENV{CXXFLAGS} -I. -w -DUSE_ZLIB -DUSE_JPEG -DUSE_JPEG8"
       INSTALL_COMMAND install -D lib/libraw_r.a -t ${prefix}/lib
               COMMAND ${CMAKE_COMMAND} -E copy_directory libraw ${prefix}/include/libraw)

set(formats exif heif jpeg jpeg-xl lcms png tiff webp zlib)
list(TRANSFORM formats REPLACE ".+" "-D\\0=enabled")
from_source(libvips 8.18.6 LICENCE LGPL-2.1-or-later NOTICES LICENSE libvips/foreign/libnsgif/COPYING
  POOL v/vips/vips_8.18.6.orig.tar.gz
  SHA1 5bca18a32a001ebc35a8af083bc78386257a3bb5
  SHA256 f410acb673e0b71c1eacbf757f28c9b235cbd29bf960001a0d2f21587bbce3ff
  WITH DEPENDS GLib libheif libjxl libtiff
       CONFIGURE_COMMAND ${CMAKE_COMMAND} -E env "PKG_CONFIG=pkg-config --static"
         meson setup --reconfigure <SOURCE_DIR> --prefix=${prefix} --libdir=lib --buildtype=release
         --default-library=static --auto-features=disabled ${formats}
         -Dmodules=disabled -Ddeprecated=false -Dexamples=false -Dppm=false -Danalyze=false
         -Dradiance=false
       BUILD_COMMAND ninja INSTALL_COMMAND ninja install)

# Audio, video and BMP. Every demuxer is kept, so that no other kind of file is mistaken for one of
# ours.

set(decoders aac* ac3* adpcm_* alac amrnb amrwb dca eac3 flac gsm* mp1* mp2* mp3* nellymoser opus
             pcm_* speex truehd vorbis wavpack wma*
             cinepak dnxhd dvvideo ffv1 ffvhuff flv h263 h264 hevc huffyuv indeo* libdav1d mjpeg mjpegb
             mpeg1video mpeg2video mpeg4 msmpeg4v? msvideo1 png prores qtrle rawvideo svq? theora v210
             vc1 vp6* vp8 vp9 wmv? bmp)
list(JOIN decoders , decoders)
from_source(FFmpeg 9.0.2 LICENCE LGPL-2.1-or-later NOTICES LICENSE.md COPYING.LGPLv2.1
  POOL f/ffmpeg/ffmpeg_9.0.2.orig.tar.xz
  SHA1 ede5e2cfa3cbcd69a731adf688c0f1ec0aefc734
  SHA256 8c3850283eb25fa026482078a04051e0be17347b09ef81a0849bec15a96e002e
  WITH CONFIGURE_COMMAND <SOURCE_DIR>/configure --prefix=${prefix} --cc=$ENV{CC} --cxx=$ENV{CXX}
         --host-cc=$ENV{CC} --ar=$ENV{AR} --nm=$ENV{NM} --ranlib=$ENV{RANLIB} --strip=$ENV{STRIP}
         --enable-pic --disable-autodetect --disable-everything --disable-programs --disable-doc
         --disable-debug --disable-network --disable-avdevice --disable-avfilter --enable-zlib
         --enable-libdav1d --enable-demuxers --enable-parsers --enable-decoder=${decoders}
         --enable-bsf=mpeg4_unpack_bframes
       BUILD_COMMAND ${make} INSTALL_COMMAND ${make} install)

# Text. Case, composition and regular expressions need none of ICU's data, so that is a stub.

set(parts COLLATION FORMATTING LEGACY_CONVERSION TRANSLITERATION)
list(TRANSFORM parts REPLACE ".+" "-DUCONFIG_NO_\\0")
list(JOIN parts " " parts)
from_source(ICU 78.3 LICENCE Unicode-3.0 NOTICES LICENSE
  POOL i/icu/icu_78.3.orig.tar.gz
  SHA1 50cce26aef01eba162284901f202205edec01e17
  SHA256 3a2e7a47604ba702f345878308e6fefeca612ee895cf4a5f222e7955fabfe0c0
  WITH CONFIGURE_COMMAND <SOURCE_DIR>/source/configure --prefix=${prefix} --enable-static
         --disable-shared --disable-dyload CPPFLAGS=${parts} "CXXFLAGS=-O1 -fPIC"
       BUILD_COMMAND mkdir -p lib
       INSTALL_COMMAND ${make} -C stubdata install COMMAND ${make} -C common install
               COMMAND ${make} -C i18n install)

from_source(SentencePiece 0.2.1 LICENCE "Apache-2.0 AND BSD-3-Clause"
  NOTICES sentencepiece/LICENSE sentencepiece/third_party/darts_clone/LICENSE
          sentencepiece/third_party/protobuf-lite/LICENSE
  PYPI sentencepiece SHA256 8138cec27c2f2282f4a34d9a016e3374cd40e5c6e9cb335063db66a0a3b71fad
  OPTIONS SPM_ENABLE_SHARED=OFF SPM_ENABLE_TCMALLOC=OFF SPM_DISABLE_EMBEDDED_DATA=ON
  WITH SOURCE_SUBDIR sentencepiece BUILD_COMMAND ninja sentencepiece-static
       INSTALL_COMMAND install -D src/libsentencepiece.a -t ${prefix}/lib
               COMMAND install -D <SOURCE_DIR>/sentencepiece/src/sentencepiece_processor.h -t ${prefix}/include)

# The hub and the server. Certificates are found where the program runs, not where it was built.

from_source(curl 8.22.0 LICENCE curl NOTICES COPYING
  POOL c/curl/curl_8.22.0.orig.tar.gz
  SHA1 284e444b67f676a281906cfc86e9672780555cd4
  SHA256 d54dd598bf05927a726deb38df31c6a255ba83ff1de57c5d1464dac3ed8f44a1
  OPTIONS HTTP_ONLY=ON CURL_USE_OPENSSL=ON CURL_CA_BUNDLE=none CURL_CA_PATH=none BUILD_CURL_EXE=OFF
          BUILD_EXAMPLES=OFF BUILD_LIBCURL_DOCS=OFF BUILD_MISC_DOCS=OFF CURL_BROTLI=OFF CURL_ZLIB=OFF
          CURL_ZSTD=OFF CURL_USE_LIBPSL=OFF CURL_USE_LIBSSH2=OFF USE_LIBIDN2=OFF USE_NGHTTP2=OFF)

from_source(libmicrohttpd 1.0.10 LICENCE LGPL-2.1-or-later NOTICES COPYING
  POOL libm/libmicrohttpd/libmicrohttpd_1.0.10.orig.tar.gz
  SHA1 5503ebe96ca92b7f0f421fee7b6ab37dbcd65e4c
  SHA256 04bfe8ef75db7d629a33de767599765cecadc56274a39822d5d081030d577685
  WITH DOWNLOAD_EXTRACT_TIMESTAMP ON  # Or make would run automake.
       CONFIGURE_COMMAND <SOURCE_DIR>/configure --prefix=${prefix} --disable-shared --disable-https
         --disable-curl --disable-dauth --disable-doc --disable-examples --disable-tools
       BUILD_COMMAND ${make} INSTALL_COMMAND ${make} install)
