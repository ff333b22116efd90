// What the launcher can learn of the program that it is to run.
#pragma once

#include "launcher/process.h"

namespace percepta::launcher {

inline constexpr const char* kDeviceName = "Percepta";

/// What a program of llama.cpp would compute on.
struct Devices {
  /// Why Percepta's device is not among them, or "" if it is.
  std::string absence;
  std::string gpu;  ///< The first, or "" if there is none.
};

/// Runs `command`, which has a program of llama.cpp and the variables to try, with --list-devices.
Devices list_devices(Command command);

/// Where a command line and the environment put llama.cpp's projector.
struct Placement {
  bool is_kept_off_gpus = false;
  std::string named_device;  ///< The device that was asked for, or "".
  /// The command's words, without the options that say so.
  std::vector<std::string> other_words;
};
Placement placement_of(const std::vector<std::string>& words);

/// The interpreter, if the program is Python or a script of it.
std::optional<fs::path> python_of(const fs::path& program);
/// The folder of the libraries of that Python's llama-cpp-python, if it has one.
std::optional<fs::path> llama_libraries_of(const fs::path& python);

/// The llama-server that this Ollama runs. Older ones have none.
std::optional<fs::path> server_of_ollama(const fs::path& ollama);
/// A GPU that any of the back ends beside that server finds, or "".
std::string gpu_of_ollama(const fs::path& server);

}  // namespace percepta::launcher
