find_package(Python 3.11 REQUIRED COMPONENTS Interpreter Development.Module
             OPTIONAL_COMPONENTS ${SKBUILD_SABI_COMPONENT})
execute_process(COMMAND ${Python_EXECUTABLE} -m nanobind --cmake_dir OUTPUT_VARIABLE nanobind_ROOT
                OUTPUT_STRIP_TRAILING_WHITESPACE)
find_package(nanobind CONFIG REQUIRED)

set(sources describe.cpp native.cpp store.cpp)
# A wheel that asks for the stable ABI serves every Python from 3.12 on.
if(SKBUILD_SABI_COMPONENT)
  nanobind_add_module(_native STABLE_ABI NB_SUPPRESS_WARNINGS ${sources})
  target_compile_options(nanobind-static-abi3 PRIVATE -w)
else()
  nanobind_add_module(_native NB_SUPPRESS_WARNINGS ${sources})
  target_compile_options(nanobind-static PRIVATE -w)
endif()
target_link_libraries(_native PRIVATE percepta)
set(package ${PROJECT_BINARY_DIR}/python/percepta)
set_target_properties(_native PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${package}
                                         INSTALL_RPATH ${own_folder}/${CMAKE_INSTALL_LIBDIR})
if(SKBUILD)
  install(TARGETS _native DESTINATION .)
else()
  # So that the tests can import it from the build folder.
  file(MAKE_DIRECTORY ${package})
  file(GLOB modules CONFIGURE_DEPENDS percepta/*.py)
  foreach(module ${modules})
    get_filename_component(name ${module} NAME)
    file(CREATE_LINK ${module} ${package}/${name} SYMBOLIC)
  endforeach()
endif()
