# Reads which functions llama.cpp's headers declare, and checks that Percepta's fit them.

# Sets `result` to a PERCEPTA_EXPORT of each.
function(percepta_exports result compile)
  execute_process(COMMAND ${compile} -E -P -x c++ ${MTMD_INCLUDE_DIR}/mtmd-helper.h
                  OUTPUT_VARIABLE text COMMAND_ERROR_IS_FATAL ANY)
  set(space "[ \t\r\n]")
  set(head "visibility *\\(\"default\"\\)\\)\\)[^;({]*[^a-z0-9_](mtmd_[a-z0-9_]+)${space}*")
  string(REGEX MATCHALL "${head}\\([^;]*" declarations "${text}")
  set(lines "")
  foreach(declaration IN LISTS declarations)
    string(REGEX MATCH "${head}\\((([^()]|\\([^()]*\\))*)\\)" _ "${declaration}")
    set(name ${CMAKE_MATCH_1})
    string(REGEX REPLACE "\\([^()]*\\)|<[^<>]*>|${space}" "" declared "${CMAKE_MATCH_2}")
    string(REGEX REPLACE "^void$" "" declared "${declared}")
    string(REPLACE "," ";" declared "${declared}")
    set(parameters "")
    set(arguments "")
    foreach(_ IN LISTS declared)
      list(LENGTH parameters index)
      list(APPEND parameters "percepta::mtmd::Parameter<decltype(${name}), ${index}> a${index}")
      string(APPEND arguments ", a${index}")
    endforeach()
    list(JOIN parameters ", " parameters)
    string(APPEND lines "PERCEPTA_EXPORT(${name}, (${parameters})${arguments})\n")
  endforeach()
  set(${result} "${lines}" PARENT_SCOPE)
endfunction()

# Writes the source file `exports`, and stops unless it compiles.
function(percepta_fit_interface exports include_dirs)
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${MTMD_INCLUDE_DIR}/mtmd.h
                                                                 ${MTMD_INCLUDE_DIR}/mtmd-helper.h)
  list(TRANSFORM include_dirs PREPEND -isystem)
  set(compile ${CMAKE_CXX_COMPILER} -std=c++20 -w -DLLAMA_SHARED ${include_dirs}
              -I${PROJECT_SOURCE_DIR}/src -I${PROJECT_SOURCE_DIR}/include)
  percepta_exports(lines "${compile}")
  file(WRITE ${exports}.trial "#include \"mtmd/layouts.h\"\n#include \"mtmd/route.h\"\n${lines}")
  execute_process(COMMAND ${compile} -fsyntax-only -x c++ ${exports}.trial
                  RESULT_VARIABLE status ERROR_VARIABLE log)
  if(NOT status EQUAL 0)
    string(REGEX MATCH "error: ([^\n]*)" _ "${log}")
    message(FATAL_ERROR "The headers in ${MTMD_INCLUDE_DIR} declare another interface than the one "
                        "that Percepta knows: ${CMAKE_MATCH_1}\nIt was made for the build of "
                        "llama.cpp that llama-cpp-python 0.3.38 holds. `percepta with PROGRAM` "
                        "serves any other through the device, which needs no libmtmd.")
  endif()
  file(COPY_FILE ${exports}.trial ${exports} ONLY_IF_DIFFERENT)
endfunction()
