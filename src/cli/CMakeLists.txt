find_package(CLI11 2.1 REQUIRED)

file(GLOB sources CONFIGURE_DEPENDS *.cpp)
add_executable(percepta_cli ${sources})
target_link_libraries(percepta_cli PRIVATE percepta_describe percepta_os CLI11::CLI11 fmt::fmt
                                           nlohmann_json::nlohmann_json Threads::Threads)
target_precompile_headers(percepta_cli PRIVATE <filesystem> <fmt/format.h> <nlohmann/json.hpp>)
target_compile_options(percepta_cli PRIVATE -O1)  # Little here is hot, and it compiles faster.
set_source_files_properties(cosine.cpp PROPERTIES COMPILE_OPTIONS -O3 SKIP_PRECOMPILE_HEADERS ON)
if(TARGET percepta_server)
  target_link_libraries(percepta_cli PRIVATE percepta_server)
else()
  set_source_files_properties(serve.cpp PROPERTIES HEADER_FILE_ONLY ON)
  target_sources(percepta_cli PRIVATE absent/serve.cpp)
endif()
file(RELATIVE_PATH library_from_command ${CMAKE_INSTALL_FULL_BINDIR} ${CMAKE_INSTALL_FULL_LIBDIR})
set_target_properties(percepta_cli PROPERTIES OUTPUT_NAME percepta
                                              INSTALL_RPATH ${own_folder}/${library_from_command})
install(TARGETS percepta_cli)
