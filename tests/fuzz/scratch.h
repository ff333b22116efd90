// What every fuzzer needs. It uses nothing of the library, so the server's fuzzer may include it.
#pragma once

#include <unistd.h>

#include <cstdint>
#include <filesystem>

namespace percepta::fuzz {

namespace fs = std::filesystem;

/// Returns a folder of this process's own.
inline const fs::path& scratch() {
  static const struct Folder {
    fs::path path = fs::temp_directory_path() / ("percepta-fuzz-" + std::to_string(::getpid()));
    Folder() { fs::create_directory(path); }
    ~Folder() {
      std::error_code ignored;
      fs::remove_all(path, ignored);
    }
  } kFolder;
  return kFolder.path;
}

}  // namespace percepta::fuzz

// NOLINTNEXTLINE(readability-identifier-naming): libFuzzer's name.
extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size);
