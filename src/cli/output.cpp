#include "cli/output.h"

#include <fmt/format.h>

#include <filesystem>

#include "cli/describe.h"

namespace percepta::cli {

namespace fs = std::filesystem;

void save(const float* rows, int64_t count, int64_t width, const Arguments& arguments) {
  const bool is_safetensors = arguments.format.empty() ? arguments.output.ends_with(".safetensors")
                                                       : arguments.format == "safetensors";
  const auto write = is_safetensors ? percepta_save_safetensors : percepta_save_npy;
  check(write(arguments.output.c_str(), rows, count, width));
}

Json output_json(const std::string& output) { return output.empty() ? Json() : Json(output); }

void print_summary(std::string_view input, const Plan& plan, double seconds) {
  const percepta_plan_info& info = plan.info();
  clear_progress();
  fmt::print("{}: {} -> {} of {} ({}, {:.2f} s)\n", printable(input), input_text(plan),
             counted(info.rows, "row"), info.width, info.tower->family, seconds);
}

bool names_folder(const std::string& output) {
  std::error_code ignored;
  return output.ends_with('/') || fs::is_directory(output, ignored);
}

void check_lone_output(const Arguments& arguments) {
  if (arguments.output.ends_with(".npy") && describe_output(arguments.output).is_array != 0) {
    throw Error(PERCEPTA_ERROR_ARGUMENT,
                fmt::format("{}: Percepta refuses to overwrite an index with one input's rows; "
                            "remove it with its list and its job, or choose another name for -o",
                            arguments.output));
  }
  const fs::path ending = fs::path(arguments.output).extension();
  if (!arguments.format.empty() || ending.empty() || ending == ".npy" || ending == ".safetensors")
    return;
  print_error(fmt::format(
      "warning: {} is written in NumPy's format, whatever its name; end it in .npy or .safetensors",
      arguments.output));
}

void protect_sources(const Arguments& arguments) {
  std::vector<std::string> sources = arguments.inputs;
  sources.push_back(arguments.model);
  std::error_code ignored;
  for (const fs::path& file : fs::directory_iterator(arguments.model, ignored)) {
    if ((file.filename().native().starts_with("model") && file.extension() == ".safetensors") ||
        file.extension() == ".json")
      sources.push_back(file);
  }
  for (const std::string& output : {arguments.output, arguments.picture}) {
    for (const std::string& source : sources) {
      if (fs::is_regular_file(output, ignored) && fs::equivalent(output, source, ignored)) {
        throw Error(
            PERCEPTA_ERROR_ARGUMENT,
            fmt::format("{}: writing there would destroy an input; choose another name", output));
      }
    }
  }
  if (!arguments.picture.empty() && arguments.picture == arguments.output) {
    throw Error(PERCEPTA_ERROR_ARGUMENT, "-o and --picture need different names");
  }
}

}  // namespace percepta::cli
