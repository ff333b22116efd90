# A layer is a static library of the sources in one folder. It may use only what it links.
function(percepta_layer name folder)
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/src/${folder}/*.cpp)
  add_library(percepta_${name} STATIC ${sources})
  target_link_libraries(percepta_${name} PUBLIC ${ARGN})
endfunction()

add_subdirectory(os)
percepta_layer(base base percepta_os fmt::fmt)
target_link_libraries(percepta_base PRIVATE OpenMP::OpenMP_CXX)
if(PERCEPTA_IO OR PERCEPTA_LLAMA)
  find_package(OpenSSL 3 REQUIRED)
  target_link_libraries(percepta_base PRIVATE OpenSSL::Crypto)
  set_property(SOURCE base/digest.cpp PROPERTY COMPILE_DEFINITIONS PERCEPTA_HAS_OPENSSL)
endif()

percepta_layer(formats formats percepta_base nlohmann_json::nlohmann_json)
percepta_layer(media media percepta_base)
find_path(KISSFFT_INCLUDE_DIR kissfft/kissfft.hh REQUIRED)
target_include_directories(percepta_media SYSTEM PRIVATE ${KISSFFT_INCLUDE_DIR}/kissfft)
percepta_layer(graph graph percepta_base)
percepta_layer(reference backends/reference percepta_graph)
percepta_layer(nn nn percepta_graph percepta_formats)
add_subdirectory(tokenizers)
percepta_layer(families families percepta_nn percepta_media percepta_tokenizers)
# Families only describe graphs, so their many files need not take twice as long to compile.
target_compile_options(percepta_families PRIVATE $<$<CONFIG:Release>:-O1>)
percepta_layer(runtime runtime percepta_families percepta_reference Threads::Threads)

# Parsing these is half the time that most files take to compile.
# The families have their own copy, since it must match the level of optimisation.
foreach(layer graph families)
  target_precompile_headers(percepta_${layer} PRIVATE <algorithm> <array> <chrono> <cmath> <filesystem>
                            <functional> <map> <memory> <mutex> <optional> <span> <string> <variant>
                            <vector> <fmt/format.h>)
endforeach()
foreach(layer formats media reference nn runtime)
  target_precompile_headers(percepta_${layer} REUSE_FROM percepta_graph)
endforeach()

foreach(backend cpu cuda ggml)
  string(TOUPPER ${backend} name)
  if(PERCEPTA_${name})
    add_subdirectory(backends/${backend})
    target_link_libraries(percepta_runtime PRIVATE percepta_${backend})
    set_property(SOURCE runtime/device.cpp APPEND PROPERTY COMPILE_DEFINITIONS PERCEPTA_HAS_${name})
  endif()
endforeach()
add_subdirectory(io)

percepta_layer(frontends frontends percepta_runtime percepta_io)
target_precompile_headers(percepta_frontends REUSE_FROM percepta_graph)
target_include_directories(percepta_frontends PUBLIC ${PROJECT_SOURCE_DIR}/include)

add_subdirectory(api)
if(PERCEPTA_CLI)
  add_subdirectory(cli)
endif()
if(PERCEPTA_LLAMA)
  add_subdirectory(mtmd)
endif()
