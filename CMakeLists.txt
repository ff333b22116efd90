cmake_minimum_required(VERSION 3.25)
project(Percepta VERSION 0.1.0 LANGUAGES C CXX
        DESCRIPTION "Turns pictures and sound into the embedding rows of a language model")

option(PERCEPTA_CPU "Build the tuned CPU back end (needs oneDNN and Highway)" ON)
option(PERCEPTA_IO "Decode files and fetch models from the hub (needs libvips, FFmpeg, libcurl)" ON)
option(PERCEPTA_CLI "Build the percepta command (needs CLI11)" ON)
option(PERCEPTA_TESTS "Build the tests (needs GoogleTest)" OFF)

if(NOT CMAKE_BUILD_TYPE AND NOT CMAKE_CONFIGURATION_TYPES)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "" FORCE)
endif()
set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_VISIBILITY_INLINES_HIDDEN ON)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
add_compile_options(-Wall -Wextra -Wshadow -Wno-missing-field-initializers)
# Pixels equal their references' bit for bit, which a fused multiply-add would spoil. The kernels
# ask for theirs.
add_compile_options(-ffp-contract=off)

include(GNUInstallDirs)
find_package(fmt REQUIRED)
find_package(nlohmann_json 3.11 REQUIRED)
find_package(OpenMP REQUIRED COMPONENTS CXX)

add_subdirectory(src)
if(PERCEPTA_TESTS)
  enable_testing()
  add_subdirectory(tests)
endif()
