# A layer is a static library of the sources in one folder. It may use only what it links.
function(percepta_layer name folder)
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/src/${folder}/*.cpp)
  add_library(percepta_${name} STATIC ${sources})
  target_link_libraries(percepta_${name} PUBLIC ${ARGN})
endfunction()

percepta_layer(base base fmt::fmt)
target_include_directories(percepta_base PUBLIC ${CMAKE_CURRENT_SOURCE_DIR})
target_link_libraries(percepta_base PRIVATE OpenMP::OpenMP_CXX)

percepta_layer(formats formats percepta_base nlohmann_json::nlohmann_json)
percepta_layer(media media percepta_base)
find_path(KISSFFT_INCLUDE_DIR kissfft/kissfft.hh REQUIRED)
target_include_directories(percepta_media SYSTEM PRIVATE ${KISSFFT_INCLUDE_DIR})
percepta_layer(graph graph percepta_base)
percepta_layer(reference backends/reference percepta_graph)
percepta_layer(nn nn percepta_graph percepta_formats)
percepta_layer(families families percepta_nn percepta_media)
percepta_layer(runtime runtime percepta_families percepta_reference)

# Parsing these is half the time that most files take to compile.
target_precompile_headers(percepta_graph PRIVATE <algorithm> <array> <chrono> <cmath> <filesystem>
                          <functional> <map> <memory> <mutex> <optional> <span> <string> <variant>
                          <vector> <fmt/format.h>)
foreach(layer formats media reference nn families runtime)
  target_precompile_headers(percepta_${layer} REUSE_FROM percepta_graph)
endforeach()

if(PERCEPTA_CPU)
  add_subdirectory(backends/cpu)
  target_link_libraries(percepta_runtime PRIVATE percepta_cpu)
  target_compile_definitions(percepta_runtime PRIVATE PERCEPTA_HAS_CPU)
endif()
add_subdirectory(io)
add_subdirectory(api)
if(PERCEPTA_CLI)
  add_subdirectory(cli)
endif()
if(PERCEPTA_LLAMA)
  add_subdirectory(mtmd)
endif()
