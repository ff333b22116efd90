file(GLOB sources CONFIGURE_DEPENDS *.cpp)
add_library(percepta SHARED ${sources})
add_library(Percepta::percepta ALIAS percepta)
target_link_libraries(percepta PRIVATE percepta_frontends percepta_store)
percepta_glue(percepta)
target_compile_definitions(percepta PRIVATE PERCEPTA_VERSION="${PROJECT_VERSION}")
target_include_directories(percepta PUBLIC $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>
                                           $<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}>)
if(NOT SKBUILD)  # A wheel cannot hold links.
  set_target_properties(percepta PROPERTIES VERSION ${PROJECT_VERSION} SOVERSION 0)
endif()
if(NOT APPLE AND NOT WIN32)
  target_link_options(percepta PRIVATE LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/exports.map)
endif()
if(PERCEPTA_PDFIUM)  # A linker with a sysroot, as conda's, does not follow a library's run path.
  cmake_path(GET PERCEPTA_PDFIUM PARENT_PATH pdfium_folder)
  target_link_options(percepta INTERFACE $<BUILD_INTERFACE:LINKER:-rpath-link=${pdfium_folder}>)
endif()

set(package_dir ${CMAKE_INSTALL_LIBDIR}/cmake/Percepta)
install(TARGETS percepta EXPORT PerceptaTargets)
install(DIRECTORY ${PROJECT_SOURCE_DIR}/include/ TYPE INCLUDE)
install(EXPORT PerceptaTargets FILE PerceptaConfig.cmake NAMESPACE Percepta::
        DESTINATION ${package_dir})
include(CMakePackageConfigHelpers)
write_basic_package_version_file(PerceptaConfigVersion.cmake COMPATIBILITY AnyNewerVersion)
install(FILES ${CMAKE_CURRENT_BINARY_DIR}/PerceptaConfigVersion.cmake DESTINATION ${package_dir})

# Relative to the file itself, since the prefix may be chosen as late as `cmake --install`.
file(RELATIVE_PATH headers_from_pkgconfig ${CMAKE_INSTALL_FULL_LIBDIR}/pkgconfig
     ${CMAKE_INSTALL_FULL_INCLUDEDIR})
configure_file(percepta.pc.in percepta.pc @ONLY)
install(FILES ${CMAKE_CURRENT_BINARY_DIR}/percepta.pc DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig)
