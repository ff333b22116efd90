find_package(CLI11 2.1 REQUIRED)

file(GLOB sources CONFIGURE_DEPENDS *.cpp)
add_executable(percepta_cli ${sources})
target_link_libraries(percepta_cli PRIVATE percepta_describe percepta_launcher percepta_os
                                           CLI11::CLI11 fmt::fmt nlohmann_json::nlohmann_json Threads::Threads)
percepta_glue(percepta_cli)
if(PERCEPTA_CPU)
  add_dependencies(percepta_cli percepta_ggml_device)
endif()
# CLI11 is large, and runs once. Unoptimised, it compiles in a third of the time.
set_source_files_properties(main.cpp options.cpp PROPERTIES COMPILE_OPTIONS -O0)
if(PERCEPTA_SERVER)
  target_link_libraries(percepta_cli PRIVATE percepta_server)
else()
  set_source_files_properties(serve.cpp PROPERTIES HEADER_FILE_ONLY ON)
  target_sources(percepta_cli PRIVATE absent/serve.cpp)
endif()
file(RELATIVE_PATH library_from_command ${CMAKE_INSTALL_FULL_BINDIR} ${CMAKE_INSTALL_FULL_LIBDIR})
set_target_properties(percepta_cli PROPERTIES OUTPUT_NAME percepta
                                              INSTALL_RPATH ${own_folder}/${library_from_command})
install(TARGETS percepta_cli)
