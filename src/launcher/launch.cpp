#include "launcher/launch.h"

#include <dlfcn.h>
#include <fmt/format.h>

#include <algorithm>
#include <array>

#include "base/text.h"
#include "launcher/libmtmd.h"
#include "launcher/programs.h"
#include "percepta/percepta.h"

namespace percepta::launcher {
namespace {

/// The device and the folder for llama.cpp are installed beside the library.
fs::path library_folder() {
  Dl_info place{};
  ::dladdr(percepta_version(), &place);
  return fs::canonical(place.dli_fname).parent_path();
}

fs::path device_file() {
  fs::path file = library_folder() / "libggml-percepta.so";
  if (!fs::exists(file)) {
    throw std::runtime_error(
        fmt::format("{} is missing; install Percepta again, or run `make`", file.string()));
  }
  return file;
}

fs::path libmtmd_folder(const Request& request) {
  if (!request.libmtmd_folder.empty()) return request.libmtmd_folder;
  const fs::path of_a_build = library_folder() / "mtmd";
  return fs::exists(of_a_build / "with-percepta") ? of_a_build
                                                  : library_folder() / "percepta-llama";
}

void add_device_library(Command& command) {
  const fs::path device = device_file();
  const std::string other = environment_text("GGML_BACKEND_PATH");
  if (!other.empty() && fs::path(other).filename() != device.filename())
    command.variables["PERCEPTA_OTHER_BACKEND"] = other;
  command.variables["GGML_BACKEND_PATH"] = device;
}

/// Some builds of llama-server load the device only if it is preloaded.
void preload_device(Command& command) {
  fs::path device = device_file();
  if (device.string().find(' ') != std::string::npos) {  // A space would end the path.
    command.prepend_path("LD_LIBRARY_PATH", device.parent_path());
    device = device.filename();
  }
  command.prepend_path("LD_PRELOAD", device);
}

Variables naming_device() {
  return {{"GGML_BACKEND_PATH", device_file()}, {"MTMD_BACKEND_DEVICE", kDeviceName}};
}

/// The two ways into one program.
struct Ways {
  /// Each is why that way is closed, or "" if it is open.
  std::string libmtmd_misfit;
  std::string device_misfit;
  Command with_device;
};

Ways closed_ways(const std::string& cause) { return {cause, cause}; }

Ways ways_into_llama_cpp(const fs::path& program, const Request& request, const Libmtmd& libmtmd) {
  Ways ways{.libmtmd_misfit = request.only == "device" ? "" : libmtmd.misfit_for_program(program)};
  if (request.only == "libmtmd") return ways;
  Placement placement = placement_of(request.words);
  add_device_library(ways.with_device);
  Command listing{{program}, ways.with_device.variables};
  if (program.filename() == "llama" && request.words.size() > 1)
    listing.words.push_back(request.words[1]);  // This program has subcommands.
  const Devices devices = list_devices(listing);
  const std::string gpu = placement.named_device.empty() ? devices.gpu : placement.named_device;
  if (!gpu.empty() && gpu != kDeviceName && !placement.is_kept_off_gpus && request.only.empty()) {
    return closed_ways(fmt::format(
        "the projector stays on {}; pass --no-mmproj-offload to have Percepta run it on the CPU",
        gpu));
  }
  ways.device_misfit = devices.absence;
  preload_device(ways.with_device);
  // llama.cpp's options for keeping the projector off a GPU would turn the device off too.
  ways.with_device.words = std::move(placement.other_words);
  Variables& variables = ways.with_device.variables;
  variables["MTMD_BACKEND_DEVICE"] = kDeviceName;
  variables["LLAMA_ARG_MMPROJ_OFFLOAD"] = variables["LLAMA_ARG_NO_MMPROJ_OFFLOAD"] = std::nullopt;
  if (placement.is_kept_off_gpus) variables["PERCEPTA_DEVICE"] = "cpu";
  return ways;
}

/// The hook in Python leaves a projector on its GPU, as libmtmd does.
Ways ways_into_python(const fs::path& python, const Request& request, const Libmtmd& libmtmd) {
  const std::optional<fs::path> libraries = llama_libraries_of(python);
  if (!libraries) {
    return closed_ways(fmt::format("{} has no llama-cpp-python; install it, or run another Python",
                                   python.string()));
  }
  Ways ways{
      .libmtmd_misfit = request.only == "device" ? "" : libmtmd.misfit_for_libraries(*libraries),
      .with_device = {request.words}};
  if (request.only == "libmtmd") return ways;
  add_device_library(ways.with_device);
  ways.with_device.prepend_path("PYTHONPATH", library_folder() / "percepta-llama");
  if (request.only == "device") ways.with_device.variables["MTMD_BACKEND_DEVICE"] = kDeviceName;
  return ways;
}

Ways ways_into_ollama(const fs::path& ollama, const Request& request) {
  if (request.words.size() < 2 || (request.words[1] != "serve" && request.words[1] != "start"))
    return closed_ways("only `ollama serve` runs models, so start that with Percepta");
  const std::optional<fs::path> server = server_of_ollama(ollama);
  if (!server) return closed_ways("this Ollama has no llama-server; update it");
  // The device would then be named but not loaded, and llama-server would refuse to start.
  if (const std::string gpu = gpu_of_ollama(*server); !gpu.empty())
    return closed_ways(fmt::format("Ollama loads the back end of {} in the device's place", gpu));
  Ways ways{.libmtmd_misfit = "Ollama always loads its own",
            .with_device = {request.words, naming_device()}};
  Command listing{{*server}, ways.with_device.variables};
  listing.prepend_path("LD_LIBRARY_PATH", server->parent_path());
  const Devices devices = list_devices(listing);
  if (!devices.gpu.empty()) return closed_ways("the projector stays on " + devices.gpu);
  ways.device_misfit = devices.absence;
  return ways;
}

/// Such a program is not run to ask it anything, since it might do its work instead.
Ways ways_into_other_program(const fs::path& program, const Request& request,
                             const Libmtmd& libmtmd) {
  const std::string unknown =
      "it is not known whether what this program starts would use a GPU; to use Percepta anyway, "
      "pass --only device";
  if (request.only == "device") return {.with_device = {request.words, variables_of_device()}};
  if (loads_libmtmd(program)) return {libmtmd.misfit_for_program(program), unknown};
  if (request.only.empty()) return closed_ways(unknown);
  return {libmtmd.file().empty() ? libmtmd.misfit_for_program(program) : ""};
}

Ways ways_into(const fs::path& program, const Request& request, const Libmtmd& libmtmd) {
  const std::string name = program.filename();
  if (const std::optional<fs::path> python = python_of(program))
    return ways_into_python(*python, request, libmtmd);
  if (name == "ollama") return ways_into_ollama(program, request);
  constexpr std::array kPrograms{"llama", "llama-server", "llama-cli", "llama-mtmd-cli"};
  if (std::count(kPrograms.begin(), kPrograms.end(), name) > 0 ||
      (name.starts_with("llama-") && loads_libmtmd(program)))
    return ways_into_llama_cpp(program, request, libmtmd);
  return ways_into_other_program(program, request, libmtmd);
}

}  // namespace

Variables variables_of_device() {
  Command command{{}, naming_device()};
  preload_device(command);
  return command.variables;
}

Launch plan_launch(const Request& request) {
  const std::optional<fs::path> program = find_program(request.words.front());
  if (!program) {
    throw std::runtime_error(
        fmt::format("there is no program {}; give its path", request.words.front()));
  }
  const Libmtmd libmtmd(libmtmd_folder(request));
  const auto [libmtmd_misfit, device_misfit, with_device] = ways_into(*program, request, libmtmd);
  const bool takes_libmtmd = request.only != "device" && libmtmd_misfit.empty();
  // Beside libmtmd, the device serves the projectors that are handed back to llama.cpp.
  const bool takes_device = request.only != "libmtmd" && device_misfit.empty();
  Launch launch{takes_device ? with_device : Command{request.words}, takes_libmtmd || takes_device};
  if (takes_libmtmd) {
    libmtmd.apply_to(launch.command);
    launch.explanation = fmt::format("{} gets Percepta's libmtmd, {}, which fits its llama.cpp",
                                     program->string(), libmtmd.file().string());
  } else if (takes_device) {
    launch.explanation =
        fmt::format("{} gets Percepta's ggml device, {}", program->string(),
                    request.only.empty() ? "since the libmtmd does not fit: " + libmtmd_misfit
                                         : "as requested");
  } else if (request.only == "libmtmd") {
    launch.explanation = libmtmd_misfit + "; `percepta with` without --only may use the device";
  } else {
    launch.explanation = device_misfit;
  }
  if (launch.is_in_use && environment_text("PERCEPTA_ANNOUNCE").empty())
    launch.command.variables["PERCEPTA_ANNOUNCE"] = "1";
  return launch;
}

}  // namespace percepta::launcher
