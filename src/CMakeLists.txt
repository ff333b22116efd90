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
percepta_layer(graph graph percepta_base)
percepta_layer(reference backends/reference percepta_graph)
percepta_layer(nn nn percepta_graph percepta_formats)
percepta_layer(families families percepta_nn percepta_media)

# These equal their references bit for bit, which a fused multiply-add would spoil.
foreach(layer formats media families)
  target_compile_options(percepta_${layer} PRIVATE -ffp-contract=off)
endforeach()

if(PERCEPTA_CPU)
  add_subdirectory(backends/cpu)
endif()
if(PERCEPTA_IO)
  add_subdirectory(io)
endif()
