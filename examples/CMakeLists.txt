# Builds against an installed Percepta: cmake -S examples -B out -DCMAKE_PREFIX_PATH=PREFIX
cmake_minimum_required(VERSION 3.16)
project(PerceptaExamples LANGUAGES C CXX)

find_package(Percepta REQUIRED)

add_executable(encode encode.c)
target_link_libraries(encode PRIVATE Percepta::percepta)

add_executable(prompt prompt.cpp)
target_compile_features(prompt PRIVATE cxx_std_17)
target_link_libraries(prompt PRIVATE Percepta::percepta)
