#include "launcher/programs.h"

#include <algorithm>
#include <array>
#include <fstream>
#include <sstream>

#include "base/text.h"

namespace percepta::launcher {
namespace {

/// llama.cpp takes underscores for the dashes in a long option.
bool is_option(std::string word, std::initializer_list<std::string_view> names) {
  if (word.starts_with("--")) std::ranges::replace(word, '_', '-');
  return std::ranges::count(names, word) > 0;
}

/// In builds that have --mmproj-device, the projector follows --device. In others it does not.
bool projector_follows_device(const std::vector<std::string>& words) {
  Command help{{words.front()}};
  if (words.size() > 1 && !words[1].starts_with('-')) help.words.push_back(words[1]);
  help.words.emplace_back("--help");
  return output_of(help).text.find("--mmproj-device") != std::string::npos;
}

bool is_python(const fs::path& program) {
  return program.filename().string().starts_with("python");
}

}  // namespace

Devices list_devices(Command command) {
  command.words.emplace_back("--list-devices");
  command.variables["MTMD_BACKEND_DEVICE"] = std::nullopt;
  const Output output = output_of(command);
  Devices devices{output.has_succeeded ? "its ggml did not load the device"
                                       : "it failed to list its devices"};
  // A line reads "  CUDA0: NVIDIA RTX A4000 (16376 MiB, 16000 MiB free)". Only a GPU has memory.
  for (const std::string& line : output.lines()) {
    constexpr std::string_view kDeclines = "percepta: the device declines this ggml, since ";
    if (const size_t at = line.find(kDeclines); at != std::string::npos) {
      const std::string cause = line.substr(at + kDeclines.size());
      devices.absence =
          "its ggml is not one that the device knows: " + cause.substr(0, cause.find(';'));
    }
    if (!line.starts_with("  ") || !line.ends_with(" MiB free)")) continue;
    const std::string name = line.substr(2, line.find(':') - 2);
    if (name == kDeviceName) devices.absence.clear();
    if (devices.gpu.empty() && line.find("(0 MiB, ") == std::string::npos) devices.gpu = name;
  }
  return devices;
}

Placement placement_of(const std::vector<std::string>& words) {
  const std::string offload = environment_text("LLAMA_ARG_MMPROJ_OFFLOAD", "on");
  Placement placement{.is_kept_off_gpus = std::getenv("LLAMA_ARG_NO_MMPROJ_OFFLOAD") != nullptr ||
                                          is_option(offload, {"off", "disabled", "false", "0"}),
                      .named_device = environment_text("MTMD_BACKEND_DEVICE")};
  std::string language_device = environment_text("LLAMA_ARG_DEVICE");
  for (size_t index = 0; index < words.size(); ++index) {
    const std::string& word = words[index];
    const bool has_value = index + 1 < words.size();
    if (is_option(word, {"--mmproj-offload", "--no-mmproj-offload"})) {
      placement.is_kept_off_gpus = word.starts_with("--no");
    } else if (has_value && is_option(word, {"-mmdev", "--mmproj-device"})) {
      placement.named_device = words[++index];
      placement.is_kept_off_gpus = false;
    } else {
      if (has_value && is_option(word, {"-dev", "--device"})) language_device = words[index + 1];
      placement.other_words.push_back(word);
    }
  }
  if (placement.named_device == "none" || placement.named_device == "CPU" ||
      (placement.named_device.empty() && language_device == "none" &&
       projector_follows_device(words)))
    placement.is_kept_off_gpus = true;
  return placement;
}

std::optional<fs::path> python_of(const fs::path& program) {
  if (is_python(program)) return program;
  std::array<char, 512> line{};
  std::ifstream(program).getline(line.data(), line.size());
  if (!std::string_view(line.data()).starts_with("#!")) return std::nullopt;
  std::istringstream words(&line[2]);
  for (std::string word; words >> word;) {
    if (is_python(word)) return find_program(word);
  }
  return std::nullopt;
}

std::optional<fs::path> llama_libraries_of(const fs::path& python) {
  constexpr const char* kQuestion =
      "import importlib.util, os\n"
      "package, = importlib.util.find_spec('llama_cpp').submodule_search_locations\n"
      "print(os.environ.get('LLAMA_CPP_LIB_PATH') or os.path.join(package, 'lib'))";
  const Output output = output_of(Command{{python, "-c", kQuestion}});
  if (!output.has_succeeded || output.text.empty()) return std::nullopt;
  return output.lines().back();
}

std::optional<fs::path> server_of_ollama(const fs::path& ollama) {
  const fs::path folder = fs::canonical(ollama).parent_path();
  for (const char* place : {"../lib/ollama", "lib/ollama", "build/lib/ollama", "."}) {
    if (auto server = find_program(folder / place / "llama-server"))
      return server->lexically_normal();
  }
  return std::nullopt;
}

std::string gpu_of_ollama(const fs::path& server) {
  // Ollama keeps each kind of GPU's back end in a folder of its own, and tries them in turn.
  for (const fs::path& library : fs::recursive_directory_iterator(server.parent_path())) {
    if (library.parent_path() == server.parent_path() ||
        !library.filename().string().starts_with("libggml-"))
      continue;
    Command command{{server}, {{"GGML_BACKEND_PATH", library}}};
    command.prepend_path("LD_LIBRARY_PATH", library.parent_path());
    if (std::string gpu = list_devices(command).gpu; !gpu.empty()) return gpu;
  }
  return "";
}

}  // namespace percepta::launcher
