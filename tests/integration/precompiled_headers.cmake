# Included in llama.cpp's build. Unoptimised, its files spend much of their time in these headers.
function(precompile_headers)
  foreach(target llama mtmd)
    target_precompile_headers(${target} PRIVATE <algorithm> <array> <fstream> <functional> <map> <memory>
                              <set> <sstream> <string> <unordered_map> <unordered_set> <vector>)
  endforeach()
  target_precompile_headers(llama PRIVATE ${CMAKE_SOURCE_DIR}/src/llama-model.h)
endfunction()
cmake_language(DEFER CALL precompile_headers)
